#include <array>
#include <cmath>
#include <cstddef>
#include <tuple>

#include <doctest/doctest.h>

#include <quiver/parallel.hpp>
#include <quiver/quiver.hpp>

#include "support/ensemble.hpp"

namespace qv = quiver;

namespace {

using crowd = support::ensemble<11, 6>;

constexpr qv::graph fused = [](qv::builder& g, qv::value<crowd::input> x) { return crowd::body(g, x); };

constexpr qv::graph apart = [](qv::builder& g, qv::value<crowd::input> x) {
  g.no_parallel_fusion();
  return crowd::body(g, x);
};

constexpr qv::graph overruled = [](qv::builder& g, qv::value<crowd::input> x) {
  g.use_costs({.decide = [](const qv::cost_model&, qv::fusion_members, std::span<qv::block_range>) {
    return qv::fusion_decision{};
  }});
  return crowd::body(g, x);
};

static_assert(qv::model_of<fused>::actors == 3);
static_assert(qv::model_of<apart>::actors == (3 * 11) + 1);
static_assert(qv::model_of<overruled>::actors == qv::model_of<apart>::actors);

TEST_CASE("the compiler stacks an ensemble, whose members do not fill whole vectors") {
  const crowd given;
  crowd::votes y{};
  REQUIRE(qv::compile(fused, given.weights).value().instantiate().run(given.x, y));
  for (std::size_t m = 0; m < given.expected.size(); ++m)
    CHECK(y.data()[m] == doctest::Approx(given.expected[m]).epsilon(1e-5));
}

using row = qv::tensor<float, 1, 2>;

constexpr qv::graph heads = [](qv::builder& g, qv::value<row> x) {
  return qv::concat<1>(qv::relu(qv::matmul(x, g.weight<qv::tensor<float, 2, 3>>("wide"))),
                       qv::relu(qv::matmul(x, g.weight<qv::tensor<float, 2, 1>>("narrow"))));
};
static_assert(qv::model_of<heads>::actors == 1);

TEST_CASE("products of one input become one, whatever their widths") {
  qv::weights given;
  given.set("wide", qv::tensor<float, 2, 3>{1, 2, -3, 4, 5, -6});
  given.set("narrow", qv::tensor<float, 2, 1>{7, 8});
  qv::tensor<float, 1, 4> y{};
  REQUIRE(qv::compile(heads, given).value().instantiate().run(row{1, 10}, y));
  CHECK(y == qv::tensor<float, 1, 4>{41, 52, 0, 87});
}

constexpr qv::graph filters = [](qv::builder& g, qv::value<float> x) {
  qv::value<float> total = x;
  for (int k = 1; k <= 8; ++k) {
    const auto memory = g.state<float>(qv::label("memory", k));
    const auto next = qv::tanh(qv::tanh((x * static_cast<float>(k)) + memory.read()));
    memory.write(next);
    total = total + next;
  }
  return total;
};
static_assert(qv::detail::program<qv::detail::source_of<filters>>::plan.groups[0].decision.kind == qv::fusion::block);

TEST_CASE("single numbers with states and constants of their own share a vector") {
  auto instance = qv::compile(filters).value().instantiate();
  std::array<double, 8> memories{};
  for (const float x : {0.1F, -0.3F, 0.05F}) {
    double expected = x;
    for (int k = 1; double& memory : memories) expected += memory = std::tanh(std::tanh((double{x} * k++) + memory));
    float y = 0;
    REQUIRE(instance.run(x, y));
    CHECK(y == doctest::Approx(expected).epsilon(1e-5));
  }
}

template <bool Fused>
constexpr qv::graph fan = [](qv::builder& g, qv::value<int> x) {
  if (!Fused) g.no_parallel_fusion();
  std::array<qv::value<int>, 48> each{};
  for (int k = 0; auto& own : each) own = qv::apply(qv::takes(200, [](int a, int b) { return a * b; }), x, k++);
  for (const auto& own : each) x = x + own;
  return x;
};

template <bool Fused>
constexpr int tasks_of =
    qv::detail::program<qv::detail::source_of<fan<Fused>>, qv::detail::execution{qv::detail::strategy::stealing}>::plan
        .tasks.size;
static_assert(tasks_of<false> > 48 && tasks_of<true> <= 16 && tasks_of<true> > 4);

TEST_CASE("short kernels that wait for the same ones are a few tasks") {
  qv::pool workers{2};
  auto instance = qv::compile(fan<true>).value().instantiate(qv::dynamic_parallel{workers});
  for (int x = 0; x < 50; ++x) {
    int y = 0;
    REQUIRE(instance.run(x, y));
    CHECK(y == x + (x * 47 * 48 / 2));
  }
}

}  // namespace
