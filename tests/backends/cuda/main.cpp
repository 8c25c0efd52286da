#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include <dlpack/dlpack.h>
#include <doctest/doctest.h>

#include "nodes.hpp"
#include "rigs.hpp"
#include "support/containing.hpp"
#include "support/runtime_graphs.hpp"
#include "support/wide_graphs.hpp"

namespace {

using namespace support::on_device;  // NOLINT(*-using-namespace)
using rigs::gpu, rigs::mock, rigs::neighbour, support::containing;
using floats = std::vector<float>;
using counts = std::map<std::string, int>;
namespace cu = rigs::cu;

// Kernels and graphs.

/// With their kernels side by side. The tests of OpenCL run the same ones alone.
template <class Rig>
void run_trials(std::size_t first, std::size_t end) {
  Rig on;
  on.fuses = true;
  for (std::size_t k = first; on.ready && k < end; ++k) {
    INFO(std::string{trials[k].first});
    trials[k].second(on.open().value());
  }
}

TEST_CASE_TEMPLATE("the first half of a device's trials", Rig, mock, gpu) { run_trials<Rig>(0, trials.size() / 2); }
TEST_CASE_TEMPLATE("the second half of a device's trials", Rig, mock, gpu) {
  run_trials<Rig>(trials.size() / 2, trials.size());
}

TEST_CASE("an older GPU gets its own code, and one that NVRTC does not know gets PTX") {
  const mock on;
  if (!on.ready) return;
  for (const int capability : {75, 990}) {
    on->capability = capability;
    try_control(on.open().value());
  }
  CHECK(on->calls["nvrtcCompileProgram"] == 2);
  CHECK(on->calls["nvrtcGetCUBINSize"] == 1);
  CHECK(on->nodes_run["conditional"] > 0);
}

// The libraries. The mock charges alike for all our kernels, so a library's call with one of those after it wins only
// if it takes less than no time.

TEST_CASE_TEMPLATE("large products and convolutions, in each precision", Rig, mock, gpu) {
  const Rig on;
  if (!on.ready) return;
  if (on.controls != nullptr) on.controls->milliseconds = {{"kernel", 10}, {"product", -1}};
  const rt::accelerator device = on.open().value();
  for (const auto& [stored, tolerance] : {std::pair{qv::precision::fp32, 1e-4}, std::pair{qv::precision::fp16, 5e-2},
                                          std::pair{qv::precision::bf16, 2e-1}}) {
    INFO(qv::name_of(stored));
    with_large_products(tolerance).check(device, stored);
    with_large_convolutions(tolerance).check(device, stored);
  }
}

/// The nodes of one run, once the contests are over.
counts nodes_of(const mock& on, const trial& t, std::map<std::string, float> milliseconds) {
  on->milliseconds = std::move(milliseconds);
  const rt::accelerator device = on.open().value();
  t.check(device);
  on->nodes_run.clear();
  t.check(device);
  return on->nodes_run;
}

TEST_CASE("the fastest way to a product is taken") {
  const mock on;
  if (!on.ready) return;
  const trial t = with_large_products(1e-4);
  const counts whole = nodes_of(on, t, {{"kernel", 10}, {"product", -1}});
  CHECK(whole.at("product") == large_products);
  CHECK(!whole.contains("partial sums"));
  // Each fills its workspace in one node and reads it in the next, and others run in between.
  CHECK(nodes_of(on, t, {{"kernel", 10}, {"product", -1}, {"partial sums", -0.5}})["partial sums"] == large_products);
  const counts generated = nodes_of(on, t, {{"product", 10}});
  CHECK(!generated.contains("product"));
  CHECK(generated.at("kernel") - whole.at("kernel") == 4);  // the products that need no kernel for an epilogue
}

TEST_CASE("the fastest way to a convolution is taken, and never TF32") {
  const mock on;
  if (!on.ready) return;
  const trial t = with_large_convolutions(1e-4);
  CHECK(nodes_of(on, t, {{"kernel", 10}, {"product", 10}, {"tensor core convolution", 0}}) ==
        counts{{"convolution", large_convolutions}, {"kernel", transposed_filters}});
  counts unfolded = nodes_of(on, t, {{"kernel", 10}, {"convolution", 20}, {"product", -1}});
  CHECK(unfolded["product"] == large_convolutions - 1);
}

TEST_CASE("without cuBLASLt and cuDNN the generated kernels do it all, and without NVRTC nothing is built") {
  mock on;
  if (!on.ready) return;
  const auto add = [&, all = on.libraries](const char* file) { create_symlink(all / file, on.scratch / file); };
  on.libraries = on.scratch / "";
  CHECK(on.open().error().code() == qv::errc::no_device);
  CHECK(on.open().error().message() == containing("libcuda.so.1"));
  add("libcuda.so.1");
  const trial t = with_large_convolutions(1e-4);
  CHECK(t.run(trial::on(on.open().value())).error().message() == containing("needs NVRTC"));
  add("libnvrtc.so.13");
  CHECK(nodes_of(on, t, {}) == counts{{"kernel", large_convolutions + transposed_filters}});
}

// Runs.

rt::model on_device(const rt::accelerator& device, const auto& body) {
  rt::options settings = trial::on(device);
  settings.device_outputs = {"*"};
  settings.memory_limit = INT64_MAX;  // so that it is the device that refuses
  return support::model_of(body, settings);
}

rt::model doubler(const rt::accelerator& device) {
  return on_device(device, [](rt::builder& /*g*/, rt::value x) { return x + x; });
}

/// Doubles until the sum is at least 100.
rt::model grower(const rt::accelerator& device) {
  return on_device(device, [](rt::builder& /*g*/, rt::value x) {
    return qv::while_loop(x, [](auto v) { return qv::sum(v) < 100; }, [](auto v) { return v + v; });
  });
}

datum sent(const rt::accelerator& device, const floats& numbers) {
  return device.upload({{dtype::float32, {std::ssize(numbers)}}, numbers.data()}).value();
}

floats fetched(const datum& one) {
  const datum copy = rt::to_host(one).value();
  return {copy.elements<float>().begin(), copy.elements<float>().end()};
}

datum applied(rt::instance& instance, const datum& x) {
  datum y;
  instance.run(x, y).value();
  return y;
}

TEST_CASE("a steady run of a small network is one call, and one kernel") {
  const mock on;
  if (!on.ready) return;
  const neighbour other{on};
  const rt::accelerator device = on.open().value();
  rt::instance network = on_device(device, [](rt::builder& g, rt::value x) {
                           for (const shape& extents : {shape{16, 64}, shape{64, 64}, shape{64, 4}})
                             x = qv::relu(qv::matmul(x, g.constant(support::filled(extents, 0.25))) + 1);
                           return x;
                         }).instantiate();
  const datum x = device.upload(support::filled({1, 16}, 1).view()).value();
  datum y;
  const cu::calls current{other};
  for (int run = 0; run < 3; ++run) network.run(x, y).value();
  device.finish().value();
  on->calls.clear();
  on->nodes_run.clear();
  network.run(x, y).value();
  CHECK(on->calls == counts{{"cuCtxGetCurrent", 1}, {"cuGraphLaunch", 1}});
  CHECK(fetched(y) == floats(4, 1297));
  CHECK(on->nodes_run == counts{{"kernel", 1}});
}

TEST_CASE("a subgraph is one graph, in which only a node that needs another waits for it") {
  const mock on;
  if (!on.ready) return;
  const rt::accelerator device = on.open().value();
  trial apart;
  for (int k = 0; k < 3; ++k) apart.add("a branch", {apart.any({64, 64}), apart.any({64, 64})}, product);
  trial chain;
  chain.add("a chain", {chain.any({64, 64}), chain.any({64, 64})},
            [](builder& b, const operands& x) { return product(b, {product(b, {product(b, x), x[1]}), x[1]}); });
  for (const auto& [t, width] : {std::pair{chain, 1}, std::pair{apart, 3}}) {
    on->calls.clear();
    on->nodes_run.clear();
    t.check(device);
    CHECK(on->calls["cuGraphLaunch"] == 1);
    CHECK(on->nodes_run == counts{{"kernel", 3}});
    CHECK(on->most_ready == width);
  }
}

TEST_CASE_TEMPLATE("independent kernels share a launch, unless a library may run them", Rig, mock, gpu) {
  Rig on;
  if (!on.ready) return;
  on.fuses = true;
  support::try_wide_graphs(on.open().value(), 8, 6, 16);
  if (on.controls == nullptr) return;
  trial wide;
  for (int k = 0; k < 64; ++k)
    wide.add("a member", {wide.any({4096})},
             [](builder& b, const operands& x) { return ops::unary(b, x[0], scalar_op::abs); });
  for (int k = 0; k < 2; ++k) wide.add("heavy", {wide.any({96, 96}), wide.any({96, 96})}, product, 1e-4);
  on.controls->milliseconds = {{"kernel", 10}, {"product", -1}};
  const rt::accelerator device = on.open().value();
  wide.check(device);
  on.controls->nodes_run.clear();
  wide.check(device);
  CHECK(on.controls->nodes_run == counts{{"kernel", 1}, {"product", 2}});
}

TEST_CASE_TEMPLATE("a loop and its branch are decided on the device", Rig, mock, gpu) {
  const Rig on;
  if (!on.ready) return;
  const rt::accelerator device = on.open().value();
  rt::instance instance = on_device(device, [](rt::builder& /*g*/, rt::value x) {
                            const auto next = [](rt::value v) {
                              return qv::cond(qv::sum(v) < 20, [&] { return v * 3; }, [&] { return v + v; });
                            };
                            return qv::while_loop(x, [](rt::value v) { return qv::sum(v) < 100; }, next);
                          }).instantiate();
  const datum y = applied(instance, sent(device, {1, 2}));
  CHECK(device.statistics().launches == 1);
  CHECK(device.statistics().downloads == 0);
  CHECK(fetched(y) == floats{36, 72});  // the sum goes 3, 9, 27, 54, 108
  if (on.controls == nullptr) return;
  CHECK(on.controls->calls["cuGraphLaunch"] == 1);
  CHECK(on.controls->nodes_run["conditional"] == 1 + 4);
}

TEST_CASE("kernels come from the cache, unless their entry is damaged, refused, or for another device or driver") {
  const mock on;
  if (!on.ready) return;
  const auto compiles = [&] {
    on->calls.clear();
    const rt::accelerator device = on.open().value();
    rt::instance instance = doubler(device).instantiate();
    CHECK(fetched(applied(instance, sent(device, {1, 2}))) == floats{2, 4});
    return on->calls.contains("nvrtcCompileProgram");
  };
  CHECK(compiles());
  CHECK(!compiles());
  const std::filesystem::path entry = *std::filesystem::directory_iterator{on.scratch / "kernels"};
  resize_file(entry, file_size(entry) - 1);
  CHECK(compiles());
  CHECK(!compiles());
  on->failing = "cuModuleLoadData";
  CHECK(compiles());
  on->driver_version = 13010;
  CHECK(compiles());
  on->capability = 80;
  CHECK(compiles());
  CHECK(!compiles());
}

TEST_CASE_TEMPLATE("more sets of addresses than there are graphs, all queued at once", Rig, mock, gpu) {
  const Rig on;
  if (!on.ready) return;
  const rt::accelerator device = on.open().value();
  for (const bool loops : {false, true}) {
    rt::instance instance = (loops ? grower(device) : doubler(device)).instantiate();
    std::vector<datum> outputs;
    for (int k = 0; k < 40; ++k) outputs.push_back(applied(instance, sent(device, {static_cast<float>(k), 50})));
    for (float k = 0; const datum& one : outputs) CHECK(fetched(one) == floats{2 * k++, 100});
  }
  if (on.controls != nullptr) CHECK(on.controls->calls["cuGraphExecUpdate_v2"] == 40 - 16);
}

TEST_CASE_TEMPLATE("copies that wrap round the staging memory, or do not fit it", Rig, mock, gpu) {
  const Rig on;
  if (!on.ready) return;
  const rt::accelerator device = on.open().value();
  std::vector<datum> all;
  const std::array<std::size_t, 6> sizes{3, 400'000, 400'000, 400'000, 1'100'000, 5};
  for (const std::size_t size : sizes) all.push_back(sent(device, floats(size, static_cast<float>(all.size()))));
  for (std::size_t k = 0; k < sizes.size(); ++k) CHECK((fetched(all[k]) == floats(sizes[k], static_cast<float>(k))));
}

TEST_CASE_TEMPLATE("any thread may run, and keeps its context", Rig, mock, gpu) {
  const Rig on;
  if (!on.ready) return;
  const neighbour other{on};
  const rt::accelerator device = on.open().value();
  const rt::model model = grower(device);
  std::array<floats, 2> found;
  std::array<CUcontext, 2> current{other.handle, other.handle};
  const auto run = [&](std::size_t k) {
    rt::instance instance = model.instantiate();
    found[k] = fetched(applied(instance, sent(device, {1, 2})));
    other.cuCtxGetCurrent.address(&current[k]);
  };
  std::thread first{run, 0};
  std::thread{run, 1}.join();
  first.join();
  CHECK(found == std::array{floats{64, 128}, floats{64, 128}});
  CHECK(current == std::array<CUcontext, 2>{});
}

TEST_CASE_TEMPLATE("work goes to the user's stream, or keeps in order with the legacy stream", Rig, mock, gpu) {
  const Rig on;
  if (!on.ready) return;
  const neighbour other{on};
  const auto own = other.stream();
  for (CUstream queue : {own.get(), CU_STREAM_LEGACY, CUstream{}}) {
    const rt::accelerator device = on.open({}, queue).value();
    with_a_convolution_in_a_loop().check(device);
    rt::instance instance = doubler(device).instantiate();
    const datum y = applied(instance, sent(device, {1, 2}));
    CHECK(other.read(qv::detail::rt::storage_of(y)->at.block, 2, queue) == floats{2, 4});
  }
  CHECK(on.open({}, CU_STREAM_PER_THREAD).error().code() == qv::errc::invalid_argument);
}

// Failures.

TEST_CASE("a device that is not there") {
  const qv::result<rt::accelerator> opened = qv::cuda::open({.number = static_cast<int>(qv::cuda::devices().size())});
  CHECK(opened.error().code() == qv::errc::no_device);
  const mock on;
  if (!on.ready) return;
  CHECK(on.open({.number = 1}).error().message() ==
        "there is no device 1 with CUDA 13 or later; found 0: Mock (CUDA 13.0)");
  on->driver_version = 12080;
  CHECK(on.open().error().message() == containing("found 0: Mock (CUDA 12.8)"));
}

TEST_CASE_TEMPLATE("running out of memory spoils nothing", Rig, mock, gpu) {
  const Rig on;
  if (!on.ready) return;
  const rt::accelerator device = on.open().value();
  rt::instance outer =
      on_device(device, [](rt::builder& /*g*/, rt::value x) { return qv::reshape<qv::rest, 1>(x) + x; }).instantiate();
  datum y;
  CHECK(outer.run(sent(device, floats(1 << 20)), y).error().code() == qv::errc::out_of_memory);
  CHECK(fetched(applied(outer, sent(device, {1, 2}))) == floats{2, 3, 3, 4});
}

TEST_CASE("a kernel that does not compile is an error, with the compiler's words") {
  const mock on;
  if (!on.ready) return;
  const rt::accelerator device = on.open().value();
  rt::instance instance = doubler(device).instantiate();
  on->spoils_source = true;
  datum y;
  const qv::error failure = instance.run(sent(device, {1}), y).error();
  CHECK(failure.code() == qv::errc::device_failed);
  CHECK(failure.message() == containing("spoiled"));
}

TEST_CASE("a launch that fails is an error, and the next one works") {
  const mock on;
  if (!on.ready) return;
  const rt::accelerator device = on.open().value();
  {
    rt::instance instance = doubler(device).instantiate();
    on->failing = "cuGraphLaunch";
    datum y;
    const qv::error failure = instance.run(sent(device, {1}), y).error();
    CHECK(failure.code() == qv::errc::device_failed);
    CHECK(failure.message() == containing("cuGraphLaunch failed: "));
    CHECK(fetched(applied(instance, sent(device, {1}))) == floats{2});
  }
  device.trim();
  CHECK(device.statistics().held_bytes == 0);
}

TEST_CASE("whichever call fails, the run is right or says why, and nothing leaks") {
  const mock on;
  if (!on.ready) return;
  const trial t = with_a_convolution_in_a_loop();
  const floats expected = fetched(t.run().value()[0]);
  int errors = 0;
  int right = 0;
  for (std::int64_t before = 0; on->calls_before_failure < 0; ++before) {
    INFO("after ", before, " calls");
    on->calls_before_failure = before;
    on->milliseconds = {{"kernel", 10}};
    {
      const auto device = on.open();
      const auto found = device ? t.run(trial::on(*device)) : device.error();
      if (found) CHECK((fetched((*found)[0]) == expected));
      if (!found) CHECK(found.error().message() == containing(" failed: "));
      ++(found ? right : errors);
    }
    REQUIRE(on->live_objects == 0);
  }
  CHECK(errors > 20);
  CHECK(right > 20);
}

// DLPack.

/// Another library's tensor of floats.
struct foreign {
  std::vector<std::int64_t> extents;
  DLManagedTensor managed{};
  std::function<void()> on_delete = [] {};
  int deletions = 0;

  foreign(void* data, DLDeviceType where, std::vector<std::int64_t> own) : extents(std::move(own)) {
    managed.dl_tensor = {data,    {where, 0}, static_cast<int>(extents.size()), {kDLFloat, 32, 1}, extents.data(),
                         nullptr, 0};
    managed.manager_ctx = this;
    managed.deleter = [](DLManagedTensor* done) {
      foreign& self = *static_cast<foreign*>(done->manager_ctx);
      ++self.deletions;
      self.on_delete();
    };
  }
};

TEST_CASE("a tensor on the host goes in and out with no copy") {
  floats numbers{0, 1, 2, 3, 4, 5, 6};
  foreign theirs{numbers.data(), kDLCPU, {2, 1, 3}};
  std::array<std::int64_t, 3> strides{3, 99, 1};
  theirs.managed.dl_tensor.strides = strides.data();
  theirs.managed.dl_tensor.byte_offset = sizeof(float);
  DLManagedTensor* const out = qv::cuda::to_dlpack(qv::cuda::from_dlpack(&theirs.managed).value()).value();
  const DLTensor& given = out->dl_tensor;
  CHECK(given.data == &numbers[1]);
  CHECK(std::vector(given.shape, given.shape + given.ndim) == theirs.extents);
  CHECK(std::vector(given.strides, given.strides + given.ndim) == std::vector<std::int64_t>{3, 3, 1});
  CHECK(theirs.deletions == 0);
  out->deleter(out);
  CHECK(theirs.deletions == 1);
}

TEST_CASE("each dtype has DLPack's code, and a scalar is a tensor with no axes") {
  const std::array<std::uint8_t, 13> codes{6, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 4};
  for (std::size_t k = 0; k < codes.size(); ++k) {
    const auto type = static_cast<dtype>(k);
    const std::uint64_t bits = 1;
    DLManagedTensor* const out = qv::cuda::to_dlpack(datum::copy({{type, {}}, &bits}).value()).value();
    CHECK(out->dl_tensor.dtype.code == codes[k]);
    CHECK(out->dl_tensor.dtype.bits == 8 * qv::size_of(type));
    const datum back = qv::cuda::from_dlpack(out).value();
    CHECK(back.type() == qv::tensor_type{type, {}});
    CHECK(*static_cast<const char*>(back.data()) == 1);
  }
  CHECK(qv::cuda::to_dlpack({}).error().message() == "DLPack takes a tensor, not no value");
}

TEST_CASE("a tensor that is refused stays its owner's") {
  floats numbers(6);
  std::array<std::int64_t, 2> transposed{1, 2};
  const auto refusal = [&](const auto& spoil) {
    foreign theirs{numbers.data(), kDLCPU, {2, 3}};
    spoil(theirs.managed.dl_tensor);
    const auto outcome = qv::cuda::from_dlpack(&theirs.managed);
    CHECK(theirs.deletions == 0);
    return outcome ? "accepted" : outcome.error().message();
  };
  CHECK(refusal([&](DLTensor& t) { t.strides = transposed.data(); }) ==
        "a DLPack float32[2, 3] is not dense and row-major: axis 0 has the stride 1, not 3");
  CHECK(refusal([](DLTensor& t) { t.dtype.lanes = 4; }) == containing("4 lanes"));
  CHECK(refusal([](DLTensor& t) { t.ndim = 9; }) == containing("9 axes"));
  CHECK(refusal([](DLTensor& t) { t.shape = nullptr; }) == containing("no shape"));
  CHECK(refusal([](DLTensor& t) { t.shape[0] = -2; }) == containing("negative"));
  CHECK(refusal([](DLTensor& t) { t.data = nullptr; }) == containing("null"));
  CHECK(refusal([](DLTensor& t) { t.byte_offset = 2; }) == containing("boundary"));
  CHECK(refusal([](DLTensor& t) { t.device.device_type = kDLOpenCL; }) == containing("of type 4"));
  CHECK(refusal([](DLTensor& t) { t.device.device_type = kDLCUDA; }) == containing("needs the accelerator"));
  CHECK(!qv::cuda::from_dlpack(nullptr));
}

TEST_CASE_TEMPLATE("a tensor on the device keeps its streams in order, and is deleted after its last use", Rig, mock,
                   gpu) {
  const Rig on;
  if (!on.ready) return;
  const neighbour other{on};
  const auto theirs = other.stream();
  const rt::accelerator device = on.open().value();
  rt::instance instance = doubler(device).instantiate();
  applied(instance, sent(device, {0, 0}));

  const floats numbers{1, 2};
  CUdeviceptr memory = 0;
  other.call(other.cuMemAlloc, &memory, std::size_t{8});
  other.call(other.cuMemcpyHtoDAsync, memory, numbers.data(), std::size_t{8}, theirs.get());
  foreign lent{cu::as_pointer(memory), kDLCUDA, {2}};
  lent.on_delete = [&] { other.call(other.cuMemFree, memory); };
  datum y = applied(instance, qv::cuda::from_dlpack(&lent.managed, device, theirs.get()).value());
  CHECK(lent.deletions == 1);

  DLManagedTensor* const out = qv::cuda::to_dlpack(applied(instance, y), theirs.get()).value();
  CHECK(out->dl_tensor.device.device_type == kDLCUDA);
  floats found(2);
  other.call(other.cuMemcpyDtoHAsync, found.data(), cu::as_number(out->dl_tensor.data), std::size_t{8}, theirs.get());
  out->deleter(out);
  CHECK(fetched(sent(device, {7, 7})) == floats{7, 7});  // it takes the same block
  other.call(other.cuStreamSynchronize, theirs.get());
  CHECK(found == floats{4, 8});
}

TEST_CASE_TEMPLATE("a library is not given a tensor that is less aligned than it needs", Rig, mock, gpu) {
  const Rig on;
  if (!on.ready) return;
  if (on.controls != nullptr) on.controls->milliseconds = {{"kernel", 10}};
  const rt::accelerator device = on.open().value();
  rt::instance square =
      on_device(device, [](rt::builder& /*g*/, rt::value x) { return qv::matmul(x, x); }).instantiate();
  const datum room = sent(device, floats((96 * 96) + 1, 0.5));
  for (const std::uint64_t offset : {0, 4}) {
    foreign lent{qv::detail::rt::storage_of(room)->at.block, kDLCUDA, {96, 96}};
    lent.managed.dl_tensor.byte_offset = offset;
    CHECK((fetched(applied(square, qv::cuda::from_dlpack(&lent.managed, device).value())) == floats(96 * 96, 24)));
  }
}

}  // namespace
