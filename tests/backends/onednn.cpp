// The oneDNN delegate, on seeded shapes, against float64.

#include <array>
#include <cstdint>
#include <limits>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include <doctest/doctest.h>

#include <quiver/onednn.hpp>
#include <quiver/runtime_print.hpp>

#include "support/containing.hpp"
#include "support/onnx_nodes.hpp"
#include "support/plain_layers.hpp"
#include "support/runtime_trials.hpp"

namespace {

using namespace support;  // NOLINT(*-using-namespace)
using onnx_nodes::ints;
using plain::array, plain::arrays, plain::in;

constexpr qv::onednn::options everything{.least_work = 0, .assumes_finite = true};

rt::value constant(rt::builder& g, in x) { return g.constant(datum_of(x, qv::dtype::float32).view()); }

rt::model delegating(const rt::graph& net, const qv::onednn::options& settings = everything) {
  return qv::compile(net, onnx_nodes::every_operator(), {.delegates = {qv::onednn::delegate(settings)}}).value();
}

/// Checks the outputs, and gives the report of where the nodes ran.
std::string checked(const rt::model& model, const arrays& inputs, const arrays& expected) {
  rt::instance instance = model.instantiate();
  check_outputs(instance, inputs, expected, qv::dtype::float32, 2e-5);
  std::vector<qv::tensor_type> types;
  for (in x : inputs) types.push_back({qv::dtype::float32, x.shape});
  return qv::to_text(model, types, rt::stage::placement).value();
}

TEST_CASE("a product and the steps after it are oneDNN's, for any shapes") {
  dice roll;
  for (int trial = 0; trial < 12; ++trial) {
    const std::int64_t depth = roll(2, 40);
    const std::int64_t columns = trial == 0 ? 1 : roll(2, 70);
    const bool transposed = trial % 2 == 1;
    const array w = roll.of({depth, columns});
    const array bias = roll.of({columns});
    const auto net = graph_of<2>([&](rt::builder& g, rt::value x, rt::value other) {
      const rt::value y = transposed ? qv::linear(x, constant(g, transpose(w, {1, 0}))) : qv::matmul(x, constant(g, w));
      return qv::tanh(other * (qv::relu(y + constant(g, bias)) / 4 - constant(g, bias)));
    });
    const std::int64_t batch = roll(1, 3);
    const std::int64_t rows = roll(1, 9);
    const arrays v{roll.of({batch, rows, depth}), roll.of({batch, rows, columns})};
    CHECK(checked(delegating(net), v, {tanh(v[1] * (relu(matmul(v[0], w) + bias) / 4 - bias))}) ==
          containing("7 on onednn"));
  }
}

TEST_CASE("convolutions are oneDNN's, with any groups, strides, dilations and padding") {
  dice roll;
  for (int trial = 0; trial < 16; ++trial) {
    const std::int64_t groups = std::array{1, 2, 32, 1}[trial % 4];
    const std::int64_t depth = std::array{16, 3, 1, 3}[trial % 4];
    const std::int64_t features = groups * std::array{17, 4, 1, 8}[trial % 4];
    const plain::sweep down{roll(1, 2), roll(0, 2), roll(1, 2)};
    const plain::sweep across{1, roll(0, 1), 1};
    const array w = roll.of({features, depth, roll(1, 3), roll(1, 2)});
    const array bias = roll.of({features});
    const auto net = graph_of([&](rt::builder& g, rt::value x) {
      return qv::minimum(qv::maximum(g.op("Conv", {x, constant(g, w), constant(g, bias)},
                                          {{"group", groups},
                                           {"strides", ints{down.stride, 1}},
                                           {"dilations", ints{down.dilation, 1}},
                                           {"pads", ints{down.padding, across.padding, down.padding, across.padding}}}),
                                     0),
                         3);
    });
    const array x = roll.of({roll(1, 2), groups * depth, roll(5, 7), 7});
    const array sums = conv2d(x, w, down, across, groups);
    CHECK(checked(delegating(net), {x}, {each(relu(sums + per_channel(bias, sums)), 3, plain::smaller)}) ==
          containing("4 on onednn"));
  }
}

TEST_CASE("pooling is oneDNN's, unless it is dilated") {
  const auto net = graph_of([](rt::builder&, rt::value x) {
    return std::tuple{qv::max_pool<{.size = 3, .stride = 2, .padding = 1}>(x),
                      qv::average_pool<{.size = {2, 3}, .stride = 1, .padding = 1}>(x) * 2,
                      qv::average_pool<{.size = 3, .stride = 2, .padding = 1, .count_padding = false}>(x),
                      qv::max_pool<{.size = 2, .stride = 1, .dilation = 2}>(x)};
  });
  dice roll;
  for (const std::int64_t channels : {3, 20}) {
    const array x = roll.of({2, channels, 6, 7});
    CHECK(checked(delegating(net), {x},
                  {max_pool(x, {3, 3}, {2, 1}, {2, 1}), average_pool(x, {2, 3}, {1, 1}, {1, 1}) * 2,
                   average_pool(x, {3, 3}, {2, 1}, {2, 1}, false), max_pool(x, {2, 2}, {1, 0, 2}, {1, 0, 2})}) ==
          containing("4 on onednn"));
  }
}

TEST_CASE("residual blocks pass their results on in the scratch, and long or cut chains still run") {
  dice roll;
  const arrays w{roll.of({9, 9}) / 4, roll.of({9, 9}) / 4, roll.of({9, 9}) / 4};
  const array x = roll.of({5, 9});
  const auto times = [&](rt::builder& g, rt::value of, std::size_t k) { return qv::matmul(of, constant(g, w[k])); };

  array deep = x;
  for (int k = 0; k < 4; ++k) deep = sigmoid(matmul(relu(matmul(deep, w[0])), w[1]) + matmul(deep, w[2]) + deep);
  const auto blocks = graph_of([&](rt::builder& g, rt::value y) {
    for (int k = 0; k < 4; ++k) y = qv::sigmoid(times(g, qv::relu(times(g, y, 0)), 1) + times(g, y, 2) + y);
    return y;
  });
  CHECK(checked(delegating(blocks), {x}, {deep}) == containing("28 on onednn"));

  const auto lengthy = graph_of([&](rt::builder& g, rt::value y) {
    y = times(g, y, 0);
    for (int k = 0; k < 40; ++k) y = y + 0.25;
    return y;
  });
  CHECK(checked(delegating(lengthy), {x}, {matmul(x, w[0]) + 10}) == containing("41 on onednn"));

  // The sum waits for the host, so it is in a later part than its product.
  const auto cut =
      graph_of([&](rt::builder& g, rt::value y) { return qv::relu(times(g, y, 0) + qv::abs(times(g, y, 1))); });
  CHECK(checked(delegating(cut), {x}, {relu(matmul(x, w[0]) + each(matmul(x, w[1]), std::abs))}) ==
        containing("4 on onednn"));
}

TEST_CASE("by default, small work and steps that lose a NaN stay with the built-in kernels") {
  dice roll;
  const array w = roll.of({64, 64});
  const auto net = graph_of([&](rt::builder& g, rt::value x) {
    const auto layer = [&](double shift) { return qv::matmul(x, constant(g, w + shift)) + 1; };
    return std::tuple{qv::relu(layer(0)), qv::maximum(layer(1), 2)};
  });
  for (const std::int64_t rows : {63, 64}) {
    array x = roll.of({rows, 64});
    x.elements[0] = std::numeric_limits<double>::quiet_NaN();
    const std::string places =
        checked(delegating(net, {}), {x}, {relu(matmul(x, w) + 1), each(matmul(x, w + 1) + 1, 2, plain::larger)});
    CHECK(places == containing(rows < 64 ? "6 on cpu" : "2 on cpu, 4 on onednn"));
  }
}

TEST_CASE("instances share reordered weights, and threads may fire one kernel at once") {
  dice roll;
  const array w = roll.of({48, 48});
  const rt::graph net = graph_of([&](rt::builder& g, rt::value x) {
    const rt::function layer = g.declare("layer", 1);
    g.define(layer, [&](rt::builder& own, rt::value y) {
      const rt::value weights = constant(own, w);
      return qv::matmul(qv::relu(qv::matmul(y, weights)), weights);
    });
    return std::tuple{g.call(layer, {x}), g.call(layer, {-x}), g.call(layer, {x * 2})};
  });
  const array x = roll.of({8, 48});
  const auto layer = [&](in y) { return matmul(relu(matmul(y, w)), w); };
  const arrays expected{layer(x), layer(x * -1), layer(x * 2)};

  const rt::model model = delegating(net);
  rt::instance first = model.instantiate();
  check_outputs(first, {x}, expected, qv::dtype::float32, 0);
  const std::int64_t once = first.statistics().folded_bytes;
  CHECK(once / (w.shape.size() * 4) == 1);

  qv::pool workers{3};
  rt::instance shared = model.instantiate(qv::dynamic_parallel{workers});
  for (int run = 0; run < 20; ++run) check_outputs(shared, {x}, expected, qv::dtype::float32, 0);
  CHECK(shared.statistics().folded_bytes == once);
}

}  // namespace
