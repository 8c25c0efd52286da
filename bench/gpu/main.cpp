// gpu find cuda|opencl    whether there is a GPU of that kind
// gpu loop                a loop on CUDA, against the host deciding each iteration
// gpu placement NAME...   automatic placement of NAME.onnx with the input NAME.npy, against each device alone

#include <cstdint>
#include <filesystem>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include <fmt/format.h>

#include <quiver/npy.hpp>
#include <quiver/onnx.hpp>
#if defined(QUIVER_WITH_CUDA)
#include <quiver/cuda.hpp>
#endif
#if defined(QUIVER_WITH_OPENCL)
#include <quiver/backends/opencl/description.hpp>
#include <quiver/opencl.hpp>
#endif

#include "measure.hpp"

namespace qv = quiver;
namespace rt = quiver::runtime;

namespace {

/// The first of each kind, CUDA's first.
std::vector<rt::accelerator> open_all() {
  std::vector<rt::accelerator> all;
#if defined(QUIVER_WITH_CUDA)
  if (!qv::cuda::devices().empty()) all.push_back(qv::cuda::open().value());
#endif
#if defined(QUIVER_WITH_OPENCL)
  if (!qv::opencl::devices().empty()) all.push_back(qv::opencl::open().value());
#endif
  return all;
}

bool has_gpu([[maybe_unused]] std::string_view kind) {
#if defined(QUIVER_WITH_CUDA)
  if (kind == "cuda") return !qv::cuda::devices().empty();
#endif
#if defined(QUIVER_WITH_OPENCL)
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  for (const cl::Platform& one : platforms) {
    std::vector<cl::Device> gpus;
    one.getDevices(CL_DEVICE_TYPE_GPU, &gpus);
    if (kind == "opencl" && !gpus.empty()) return true;
  }
#endif
  return false;
}

qv::any_tensor random_tensor(std::mt19937& random, const qv::shape& extents, float spread) {
  std::vector<float> numbers(static_cast<std::size_t>(extents.size()));
  for (float& one : numbers) one = std::normal_distribution{0.0F, spread}(random);
  return qv::any_tensor::from(numbers, extents).value();
}

/// Relaxes x towards the fixed point of tanh(x w + b), until no element moves by more than a tolerance.
class relaxation {
 public:
  /// Its outputs are the last x and the number of iterations.
  [[nodiscard]] rt::graph whole() const {
    rt::builder g;
    const auto [x, unsettled, count] = qv::while_loop(
        std::tuple{g.input({"x"}), g.constant(true), g.constant(0.0F)}, [](auto, auto go_on, auto) { return go_on; },
        [&](auto now, auto, auto turns) { return std::tuple_cat(step(g, now), std::tuple{turns + 1}); });
    g.output("y", x);
    g.output("iterations", count);
    return g.finish().value();
  }

  /// Its outputs are the next x, and whether to go on.
  [[nodiscard]] rt::graph one_step() const {
    rt::builder g;
    const auto [x, unsettled] = step(g, g.input({"x"}));
    g.output("y", x);
    g.output("unsettled", unsettled);
    return g.finish().value();
  }

  static constexpr std::int64_t width = 64;

 private:
  std::tuple<rt::value, rt::value> step(rt::builder& g, rt::value x) const {
    const rt::value change = qv::tanh(qv::matmul(x, g.constant(w_)) + g.constant(b_)) - x;
    return {x + change * 0.05, qv::max(qv::abs(change)) > 1e-4};
  }

  std::mt19937 random_{1};
  qv::any_tensor w_ = random_tensor(random_, {width, width}, 0.05F);
  qv::any_tensor b_ = random_tensor(random_, {width}, 1);
};

void race_loop(bench::report& report, const rt::accelerator& gpu) {
  const relaxation problem;
  const qv::tensor<float, 1, relaxation::width> zeros{};
  const rt::datum start = gpu.upload({{qv::dtype::float32, {1, relaxation::width}}, zeros.data()}).value();
  const rt::options on_gpu{.place = {gpu.info().kind}, .devices = {gpu}, .device_outputs = {"y"}};

  std::vector<float> expected;
  float expected_turns = 0;
  qv::compile(problem.whole(), rt::all_kernels()).value().instantiate().run(zeros, expected, expected_turns).value();

  rt::instance whole = qv::compile(problem.whole(), rt::all_kernels(), on_gpu).value().instantiate();
  rt::datum ours;
  float our_turns = 0;
  const auto on_device = [&] { whole.run(start, ours, our_turns).value(); };  // fetching the count waits for the rest

  rt::instance step = qv::compile(problem.one_step(), rt::all_kernels(), on_gpu).value().instantiate();
  rt::datum theirs;
  float their_turns = 0;
  const auto by_host = [&] {
    theirs = start;
    their_turns = 0;
    for (bool unsettled = true; unsettled; ++their_turns) step.run(theirs, theirs, unsettled).value();
  };

  const std::int64_t launches = gpu.statistics().launches;
  on_device();
  report.check("the loop is one launch", gpu.statistics().launches == launches + 1);
  report.race({.name = fmt::format("a loop of {} iterations on {}, for each", our_turns, gpu.info().name),
               .target = 3,
               .items = our_turns},
              {{"a conditional node", on_device}, {"the host deciding", by_host}});
  report.check("the device's loop", rt::to_host(ours).value().elements<float>(), expected, 1e-4);
  report.check("the host's loop", rt::to_host(theirs).value().elements<float>(), expected, 1e-4);
  report.check("the iterations", std::abs(our_turns - expected_turns) <= 1 && their_turns == our_turns);
}

/// The input comes from the host, and the output goes there.
void race_placement(bench::report& report, const std::vector<rt::accelerator>& devices, const std::string& stem) {
  const rt::graph network = qv::load_onnx(stem + ".onnx").value();
  const qv::any_tensor input = qv::load_npy(stem + ".npy").value();
  std::vector kinds{qv::device::automatic, qv::device::cpu};
  for (const rt::accelerator& one : devices) kinds.push_back(one.info().kind);

  std::vector<rt::instance> instances;
  std::vector<std::vector<float>> outputs(kinds.size());
  std::vector<bench::contestant> contestants;
  for (const qv::device kind : kinds) {
    const std::size_t k = instances.size();
    instances.push_back(
        qv::compile(network, qv::onnx_operators(), {.place = {kind}, .devices = devices}).value().instantiate());
    const auto run = [&, k] { instances[k].run(input, outputs[k]).value(); };
    const auto launches = [&] {
      std::int64_t all = 0;
      for (const rt::accelerator& one : devices) all += one.statistics().launches;
      return all;
    };
    const std::int64_t before = launches();
    run();
    contestants.emplace_back(fmt::format("{}, in {} launches", qv::name_of(kind), launches() - before), run);
  }
  const std::string name = std::filesystem::path{stem}.filename();
  report.race({.name = "placing " + name, .target = 0.91, .rounds = 15}, contestants);
  for (std::size_t k = 0; k < kinds.size(); ++k)
    report.check(fmt::format("{} on {}", name, qv::name_of(kinds[k])), outputs[k], outputs[1], 1e-3);
}

}  // namespace

int main(int count, char** words) {
  const std::vector<std::string> given(words + 1, words + count);
  const std::string command = given.empty() ? "" : given[0];
  if (command == "find" && given.size() == 2) return has_gpu(given[1]) ? 0 : 1;
  if (command != "loop" && command != "placement") {
    fmt::print(stderr, "usage: gpu find cuda|opencl, gpu loop, or gpu placement NAME...\n");
    return 2;
  }
  bench::report report;
  const std::vector<rt::accelerator> devices = open_all();
  if (command == "loop" ? !has_gpu("cuda") : devices.empty()) {
    fmt::print("SKIPPED: there is no {}device\n", command == "loop" ? "CUDA " : "");
  } else if (command == "loop") {
    race_loop(report, devices[0]);
  } else {
    for (const rt::accelerator& one : devices) fmt::print("{} is {}\n", qv::name_of(one.info().kind), one.info().name);
    for (const std::string& stem : std::span{given}.subspan(1)) race_placement(report, devices, stem);
  }
  return report.exit_status();
}
