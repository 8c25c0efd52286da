// Static graphs get the rewriting pass too. tests/runtime/rewrites.cpp tries its rules on more shapes.

#include <tuple>

#include <doctest/doctest.h>

#include <quiver/quiver.hpp>

#include "support/graph_trials.hpp"
#include "support/plain_layers.hpp"

namespace qv = quiver;

namespace {

using plain::array, plain::arrays, plain::in;
using namespace support;

constexpr qv::graph normalised = [](qv::builder&, floats<qv::up_to(3), 37> x, floats<37> scale) {
  return std::tuple{qv::softmax<-1>(x), qv::relu(qv::layer_norm(x, scale, scale))};
};
static_assert(qv::model_of<normalised>::actors == 2);

TEST_CASE("a static softmax or layer normalisation of long rows is one kernel") {
  check_graph<normalised>([](in x, in scale) { return arrays{softmax(x, 1), relu(layer_norm(x, {1}, scale, scale))}; },
                          {}, {.large = 20});
}

constexpr qv::graph attending = [](qv::builder&, floats<1, 20, 3, 16> x, floats<20> mask) {
  const auto heads = qv::transpose<0, 2, 1, 3>(x);
  const auto scores = qv::matmul(heads, qv::transpose<0, 2, 3, 1>(x));
  return qv::transpose<0, 2, 1, 3>(qv::matmul(qv::softmax<-1>(scores / 4 + mask), heads));
};
static_assert(qv::model_of<attending>::actors == 1);

TEST_CASE("static attention is one kernel") {
  check_graph<attending>([](in x, in mask) { return arrays{attention(x, x, x, 0.25, mask)}; }, {}, {.count = 2});
}

constexpr qv::graph wide = [](qv::builder& g, floats<1, 32, 7, 7> x) {
  const auto y = qv::relu(qv::conv<{.padding = 1}>(x, g.weight<weight<32, 32, 3, 3>>("a")));
  return qv::conv<{.padding = 1, .groups = 32}>(y, g.weight<weight<32, 1, 3, 3>>("b")) * 0.1;
};
static_assert(qv::model_of<wide>::actors == 3 + 1 + 2, "Winograd's, the depthwise one, and the transpositions");

TEST_CASE("wide static convolutions go Winograd's way, and need no padded copy") {
  const random_weights w{{"a", {32, 32, 3, 3}}, {"b", {32, 1, 3, 3}}};
  const plain::sweep padded{.padding = 1};
  check_graph<wide>(
      [&](in x) { return arrays{conv2d(relu(conv2d(x, w["a"], padded, padded)), w["b"], padded, padded, 32) * 0.1}; },
      w, {.count = 2});
}

constexpr qv::graph deep = [](qv::builder& g, floats<qv::up_to(7), 1100> x) {
  return qv::tanh(qv::linear(x, g.weight<weight<70, 1100>>("w")) * 0.01);
};

TEST_CASE("a large static product is summed in pieces") {
  const random_weights w{{"w", {70, 1100}}};
  check_graph<deep>([&](in x) { return arrays{tanh(linear(x, w["w"]) * 0.01)}; }, w, {.count = 2});
}

}  // namespace
