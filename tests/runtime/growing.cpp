// Outputs that extend an input in place, as a key-value cache does.

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include <doctest/doctest.h>

#include "support/containing.hpp"
#include "support/plain_layers.hpp"
#include "support/runtime_trials.hpp"

namespace {

using namespace support;  // NOLINT(*-using-namespace)
using plain::array, plain::in;

rt::datum floats(in x) { return datum_of(x, qv::dtype::float32); }

bool holds(const rt::datum& found, in expected) {
  return found.type().shape == expected.shape &&
         std::ranges::equal(found.elements<float>(), expected.elements,
                            [](double a, double b) { return std::abs(a - b) < 1e-5; });
}

std::vector<rt::datum> run(rt::instance& instance, const std::vector<rt::datum>& inputs, std::size_t count = 1) {
  std::vector<rt::datum> outputs(count);
  instance.run_on(inputs, outputs).value();
  return outputs;
}

TEST_CASE("a tensor that two runs extend gives each its own ending, and stays as it was") {
  rt::instance instance =
      model_of<2>([](rt::builder&, rt::value a, rt::value b) { return qv::concat<0>(a, b); }).instantiate();
  dice roll;
  const std::array parts{roll.of({9, 40}), roll.of({1, 40}), roll.of({1, 40}), roll.of({2, 40})};
  const array start = concat(0, parts[0], parts[1]);
  const rt::datum shared = run(instance, {floats(parts[0]), floats(parts[1])})[0];
  const rt::datum first = run(instance, {shared, floats(parts[2])})[0];
  const rt::datum second = run(instance, {shared, floats(parts[3])})[0];
  instance = model_of([](rt::builder&, rt::value a) { return a; }).instantiate();  // they outlive theirs
  CHECK(first.data() == shared.data());
  CHECK(second.data() != shared.data());
  CHECK(holds(shared, start));
  CHECK(holds(first, concat(0, start, parts[2])));
  CHECK(holds(second, concat(0, start, parts[3])));
}

TEST_CASE("an output that is more than a join of its input does not share its memory") {
  rt::instance instance = model_of<2>([](rt::builder&, rt::value a, rt::value b) {
                            return std::tuple{qv::concat<0>(a, b), -qv::concat<0>(a, -b),
                                              qv::concat<0>(qv::slice<0, 1>(a), b), qv::concat<1>(a, a)};
                          }).instantiate();
  rt::instance grower =
      model_of<2>([](rt::builder&, rt::value a, rt::value b) { return qv::concat<0>(a, b); }).instantiate();
  dice roll;
  const array row = roll.of({1, 40});
  const array a = concat(0, roll.of({20, 40}), row);
  const rt::datum roomy = run(grower, {floats(slice(a, 0, 0, 20)), floats(row)})[0];
  const std::vector<rt::datum> found = run(instance, {roomy, floats(row)}, 4);
  CHECK(holds(roomy, a));
  CHECK(holds(found[0], concat(0, a, row)));
  CHECK(holds(found[1], concat(0, 0 - a, row)));
  CHECK(holds(found[2], concat(0, slice(a, 0, 1, 21), row)));
  CHECK(holds(found[3], concat(1, a, a)));
}

/// One step of attention over a cache of [batch, heads, time, size].
rt::graph decoder() {
  return graph_of<2>([](rt::builder&, rt::value past, rt::value latest) {
    const rt::value all = qv::concat<2>(past, latest);
    return std::tuple{qv::matmul(qv::softmax<-1>(qv::matmul(latest, qv::transpose<0, 1, 3, 2>(all) * 0.125)), all),
                      all};
  });
}

TEST_CASE("with its time first, a cache is neither copied nor rearranged for each token") {
  std::set<std::string> used;
  const auto note = [&](const rt::kernel_choice& choice) { return used.insert(choice.key.op), true; };
  const rt::graph net = rt::with_axis_first(decoder(), 2, {"a", "y1"}).value();
  rt::instance instance = qv::compile(net, rt::all_kernels(), {.accept_kernel = note}).value().instantiate();
  dice roll;
  array past = roll.of({1, 11, 3, 16});  // with its time before its heads
  rt::datum cache = floats(transpose(past, {1, 0, 2, 3}));
  int moves = 0;
  for (int token = 0; token < 40; ++token) {
    const array latest = roll.of({1, 1, 3, 16});
    past = concat(1, past, latest);
    const std::vector<rt::datum> found = run(instance, {cache, floats(transpose(latest, {0, 2, 1, 3}))}, 2);
    CHECK(holds(found[0], transpose(attention(latest, past, past, 0.125, 0), {0, 2, 1, 3})));
    CHECK(holds(found[1], transpose(past, {1, 0, 2, 3})));
    moves += found[1].data() == cache.data() ? 0 : 1;
    cache = found[1];
  }
  CHECK(moves == 4);  // to room for 18, 28, 43 and 66 tokens
  used.erase("map");  // the scale is folded
  CHECK(used == std::set<std::string>{"concat", "attention"});
}

TEST_CASE("with_axis_first moves what a port says, and refuses what it cannot move") {
  rt::builder g;
  g.output("y", g.input({"x", qv::dtype::float32, {{2, "time"}}}));
  const rt::graph net = g.finish().value();
  CHECK(rt::with_axis_first(net, 1, {"x"}).value().inputs()[0].type_text() == "float32[time, 2]");
  CHECK(rt::with_axis_first(net, 1, {"z"}).error().message() == containing(R"(no input or output is called "z")"));
  CHECK(rt::with_axis_first(net, 2, {"x"}).error().message() == containing(R"("x" is no tensor with an axis 2)"));
  rt::instance instance =
      qv::compile(rt::with_axis_first(net, 2, {"y"}).value(), rt::all_kernels()).value().instantiate();
  std::vector<rt::datum> y(1);
  CHECK(instance.run_on(std::vector{floats({{2, 3}, 0})}, y).error().message() == containing("too few axes"));
}

}  // namespace
