// A baseline program picks the widest kernels that the processor can run, and each set agrees with float64.

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include "support/onnx_nodes.hpp"
#include "support/plain_layers.hpp"
#include "support/runtime_trials.hpp"

namespace {

using namespace support;  // NOLINT(*-using-namespace)
using plain::array, plain::arrays;
using qv::instruction_set;

/// What the emulated processor is known to have, or else what Linux says of this one.
std::string supported_by_name() {
  if (const char* const known = std::getenv("QUIVER_SUPPORTED")) return known;  // NOLINT(*-mt-unsafe)
  std::ifstream lines{"/proc/cpuinfo"};
  std::string flags;
  while (std::getline(lines, flags) && !flags.starts_with("flags")) {
  }
  const auto has = [&](const std::string& flag) { return (flags + ' ').find(' ' + flag + ' ') != std::string::npos; };
  if (!has("avx512vl")) return has("avx2") ? "avx2" : "baseline";
  if (!has("avx512_vnni")) return "avx512";
  return has("avx512_bf16") ? "avx512_with_bf16" : "avx512_with_vnni";
}

/// Those that run.sh asks for, and that can run here.
std::vector<instruction_set> usable_sets() {
  using enum instruction_set;
  std::vector all{baseline, avx2, avx512_with_bf16};
  std::erase_if(all, [](instruction_set set) { return set > qv::supported_instruction_set(); });
  return all;
}

void check_each_set(const rt::graph& net, const arrays& inputs, const arrays& expected,
                    qv::precision stored = qv::precision::fp32) {
  qv::pool workers{2};
  for (const instruction_set set : usable_sets()) {
    INFO(std::string{name_of(set)});
    auto instance = qv::compile(net, rt::all_kernels(set), {.place = {.precision = stored}})
                        .value()
                        .instantiate(qv::dynamic_parallel{workers});
    check_outputs(instance, inputs, expected, qv::dtype::float32, 1e-4);
  }
}

TEST_CASE("the widest set that is carried and supported is picked, up to any cap") {
  CHECK(std::string{name_of(qv::supported_instruction_set())} == supported_by_name());
  CHECK(rt::kernel_instruction_set() == usable_sets().back());
  for (const instruction_set set : usable_sets()) CHECK(rt::kernel_instruction_set(set) == set);
  CHECK(rt::kernel_instruction_set(instruction_set::avx512_with_vnni) ==
        std::min(instruction_set::avx2, usable_sets().back()));
}

TEST_CASE("the kernels that were picked are the ones that run: only the wider ones round a multiply-add once") {
  const auto net = graph_of<2>([](rt::builder&, rt::value x, rt::value y) { return (x * x) - y; });
  const auto residue = [&](const rt::registry& kernels) {
    qv::tensor<float, 2> found{};
    qv::compile(net, kernels)
        .value()
        .instantiate()
        .run(filled({2}, 0x1.001p0F), filled({2}, 0x1.002p0F), found)
        .value();
    return found[0];
  };
  const bool wider = usable_sets().back() != instruction_set::baseline;
  CHECK(residue(rt::all_kernels()) == (wider ? 0x1p-24F : 0));
  CHECK(residue(qv::onnx_operators()) == (wider ? 0x1p-24F : 0));
  CHECK(residue(qv::onnx_operators(instruction_set::baseline)) == 0);
}

TEST_CASE("a wider set's fused expression may take its other types' steps from the baseline") {
  const auto net = graph_of<2>([](rt::builder&, rt::value x, rt::value y) {
    return qv::cast<float>((qv::cast<double>(x) * qv::cast<double>(y)) + qv::cast<double>(x));
  });
  dice roll;
  const arrays v{roll.of({37}), roll.of({37})};
  check_each_set(net, v, {(v[0] * v[1]) + v[0]});
}

TEST_CASE("products, attention and normalisation agree in each set") {
  const auto net = graph_of<2>([](rt::builder&, rt::value x, rt::value w) {
    const rt::value heads = qv::transpose<0, 2, 1, 3>(x);
    const rt::value weights = qv::softmax<-1>(qv::matmul(heads, qv::transpose<0, 2, 3, 1>(x)) * 0.25);
    return std::tuple{qv::softmax<-1>(qv::relu(qv::matmul(x, w))),
                      qv::transpose<0, 2, 1, 3>(qv::matmul(weights, heads))};
  });
  dice roll;
  for (const auto& [rows, heads] : {std::array{1, 1}, std::array{1, 3}, std::array{33, 2}}) {  // each has its layout
    const arrays v{roll.of({1, rows, heads, 9}), roll.of({9, 70})};
    check_each_set(net, v, {softmax(relu(matmul(v[0], v[1])), 3), attention(v[0], v[0], v[0], 0.25, 0)});
  }
}

TEST_CASE("convolutions, Winograd's among them, and pooling agree in each set") {
  dice roll;
  const array x = roll.of({16, 32, 2, 2});
  const array w = roll.of({32, 32, 3, 3});
  const array each_channel = roll.of({32, 1, 3, 3});
  const auto net = graph_of([&](rt::builder& g, rt::value image) {
    const auto constant = [&](plain::in one) { return g.constant(datum_of(one, qv::dtype::float32).view()); };
    return std::tuple{qv::conv<{.padding = 1}>(image, constant(w)),
                      qv::max_pool(qv::conv<{.padding = 1, .groups = 32}>(image, constant(each_channel)))};
  });
  const plain::sweep padded{1, 1, 1};
  check_each_set(
      net, {x},
      {conv2d(x, w, padded, padded), max_pool(conv2d(x, each_channel, padded, padded, 32), {2, 2}, {2}, {2})});
}

TEST_CASE("products with weights of 16 bits agree in each set") {
  dice roll;
  const array w = roll.of({64, 70});
  const auto net = graph_of(
      [&](rt::builder& g, rt::value x) { return qv::matmul(x, g.constant(datum_of(w, qv::dtype::float32).view())); });
  for (const qv::precision stored : {qv::precision::fp16, qv::precision::bf16}) {
    for (const int rows : {1, 9}) {
      const array x = roll.of({rows, 64});
      check_each_set(net, {x}, {matmul(x, w)}, stored);
    }
  }
}

TEST_CASE("products of bytes are exact in each set") {
  dice roll;
  const array x = (roll.of({7, 21}) * 80) + 128;
  const array w = roll.of({21, 70}) * 80;
  const onnx_nodes::node product{
      "MatMulInteger", onnx_nodes::latest, {datum_of(x, qv::dtype::uint8), datum_of(w, qv::dtype::int8)}};
  for (const instruction_set set : usable_sets()) {
    const rt::datum found = product.results(false, qv::onnx_operators(set)).value().at(0);
    CHECK(qv::detail::rt::elements_as<double>(found) == matmul(x, w).elements);
  }
}

}  // namespace
