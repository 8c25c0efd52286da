// The life of a step, in each executor and in a stream. The random programs try contiguous blocks in every mode.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <thread>
#include <tuple>
#include <type_traits>
#include <vector>

#include <doctest/doctest.h>

#include <quiver/print.hpp>
#include <quiver/stream.hpp>

#include "support/containing.hpp"
#include "support/graphs.hpp"

namespace {

using support::containing;
using trio = qv::tensor<float, 3>;
using duo = qv::tensor<float, 2>;
using numbers = std::vector<float>;

/// Takes a stream for an instance: `run` pushes two inputs, and pops the rest.
template <class Stream>
struct pushed_and_popped {
  Stream steps;

  qv::result<> run(auto&& first, auto&& second, auto&&... outputs) {
    if (auto pushed = steps.push(first, second); !pushed) return pushed;
    return steps.pop(outputs...).map([](bool popped) { CHECK(popped); });
  }
};
template <class Stream>
pushed_and_popped(Stream) -> pushed_and_popped<Stream>;

void in_every_way(const auto& model, const auto& test) {
  qv::pool workers{2};
  test(model.instantiate());
  test(model.instantiate(qv::static_parallel<2>{workers}));
  test(model.instantiate(qv::dynamic_parallel{workers}));
  test(model.instantiate(qv::automatic<2>{workers}));
  test(pushed_and_popped{qv::stream{model, workers, 2}});
}

qv::weights one_weight() {
  qv::weights all;
  all.set("w", trio{4, 5, 6});
  return all;
}

// Outputs that have other owners: two inputs, a weight, a constant, and an object that `compile` made.
constexpr qv::graph passing = [](qv::builder& g, qv::value<trio> x, qv::value<std::shared_ptr<int>> p) {
  return std::tuple{x.named("x"), p, g.weight<trio>("w"), g.constant(trio{7, 8, 9}),
                    g.apply(qv::pure([] { return numbers{1, 2}; }))};
};

using passed = qv::model_of<passing>;
using first_input = qv::op_data<trio, qv::place{qv::space::argument, 0, 0}>;
static_assert(passed::data_prepare::inputs == 2 && passed::data_prepare::outputs == 5);
static_assert(passed::data_prepare::name(0) == "input `x` (float32[3])");
static_assert(std::is_same_v<passed::data_source<0>, qv::data_source_actor<first_input>>);
static_assert(std::is_same_v<passed::actor<0>::data_arrows, qv::arrows<qv::data_arrow<qv::outside, first_input>>>);
static_assert(passed::output<0>::reads_from(0) && passed::output<2>::reads_from(2) &&
              !passed::output<2>::reads_from(0));
static_assert(std::is_same_v<passed::actor<2>::results, qv::outputs<passed::output<2>::data>>);
static_assert(std::is_same_v<passed::loop_count, qv::loop_count_actor>);

TEST_CASE("an output that is an input, a weight or a constant is handed over, and its owner keeps its own") {
  in_every_way(qv::compile(passing, one_weight()).value(), [](auto&& steps) {
    trio x{1, 2, 3};
    auto owner = std::make_shared<int>(5);
    for (int run = 0; run < 24; ++run) {  // enough for `automatic` to try each executor
      std::array<trio, 3> y{};
      std::shared_ptr<int> p;
      numbers made;
      REQUIRE(steps.run(x, owner, y[0], p, y[1], y[2], made));
      REQUIRE(y == std::array{trio{1, 2, 3}, trio{4, 5, 6}, trio{7, 8, 9}});
      REQUIRE(made == numbers{1, 2});
      REQUIRE((owner != nullptr && p == owner && owner.use_count() == 2));
      y.fill({});
      made.assign(2, 0);
    }
    CHECK(x == trio{1, 2, 3});
  });
}

/// Three floats at no address.
struct null_trio {
  static const float* data() { return nullptr; }
  static std::size_t size() { return 3; }
};

TEST_CASE("a null or wrongly sized input fails by name, and begins no step") {
  in_every_way(qv::compile(passing, one_weight()).value(), [](auto&& steps) {
    std::array<trio, 3> y{};
    std::array<std::shared_ptr<int>, 2> p;
    numbers made;
    const auto run = [&](const auto& x) { return steps.run(x, p[0], y[0], p[1], y[1], y[2], made); };
    CHECK(run(null_trio{}).error().message() == "input `x` (float32[3]): got 3 elements, at a null pointer");
    CHECK(run(numbers(4)).error().message() == "input `x` (float32[3]): got 4 elements, too many");
    CHECK(made.empty());
    CHECK(run(numbers{3, 2, 1}));
    CHECK(y[0] == trio{3, 2, 1});
  });
}

TEST_CASE("run_steps does so many runs, and says which one failed") {
  constexpr qv::graph doubling = [](qv::builder& g, qv::value<int> n) {
    const auto runs = g.state<int>("runs");
    runs.write(runs.read() + 1);
    const auto twice = [](int k) -> qv::result<int> {
      if (k > 100) return qv::error{"too large"};
      return 2 * k;
    };
    return std::tuple{qv::apply(twice, n), runs.read()};
  };
  auto instance = support::start(doubling);
  int n = 0;
  int runs = 0;
  CHECK(instance.run_steps(0, 3, n, runs));
  CHECK(instance.run_steps(-1, 3, n, runs).error().code() == qv::errc::invalid_argument);
  CHECK(instance.run_steps(4, 3, n, runs));
  CHECK((n == 6 && runs == 4));
  CHECK(instance.run_steps(9, n, n, runs).error().sequence() == 5);
  CHECK((n == 192 && runs == 9));
}

/// Reads all three as one range, and refuses if they are not.
constexpr auto sum_block = [](const trio& a, float scale, const duo& b, const trio& c) -> qv::result<float> {
  if (a.end() != b.begin() || b.end() != c.begin()) return qv::error{"apart"};
  return scale * std::accumulate(a.begin(), c.end(), 0.0F);
};

constexpr auto count_up = [](float from, trio& a, duo& b, trio& c) -> qv::result<> {
  if (a.end() != b.begin() || b.end() != c.begin()) return qv::error{"apart"};
  std::iota(a.begin(), c.end(), from);
  return {};
};

constexpr auto summed = qv::contiguous_inputs(sum_block);
constexpr auto counted = qv::contiguous_outputs(qv::into<trio, duo, trio>(count_up));

constexpr auto make_trio = [](float v) noexcept { return trio{v, v, v}; };
constexpr auto make_duo = [](float v) noexcept { return duo{v, v}; };

constexpr qv::graph blocks = [](qv::builder& g, qv::value<trio> x, qv::value<float> k) {
  const auto made = qv::apply(make_duo, k);
  const auto mixed = qv::apply(summed, x, k, made, g.weight<trio>("w"));
  const auto [a, b, c] = qv::apply(counted, k);
  const auto [d, e, f] = qv::apply(qv::pure(counted), g.constant(10.0F));  // in `compile`
  return std::tuple{mixed, qv::apply(summed, a, 1.0F, b, c), qv::apply(summed, c, 1.0F, made, c),
                    qv::apply(summed, d, k, e, f), b};
};

TEST_CASE("a kernel that asks gets its inputs or its outputs in one block") {
  std::array<float, 4> sums{};
  duo b{};
  REQUIRE(support::start(blocks, one_weight()).run(trio{1, 2, 3}, 2.0F, sums[0], sums[1], sums[2], sums[3], b));
  CHECK(sums == std::array<float, 4>{2 * (6 + 4 + 15), 44, 24 + 4 + 24, 2 * 108});
  CHECK(b == duo{5, 6});
}

constexpr qv::graph made_in_place = [](qv::builder&, qv::value<float> k) {
  const auto [a, b, c] = qv::apply(counted, k);
  return qv::apply(summed, qv::apply(make_trio, k), qv::apply(summed, a, k, b, c), qv::apply(make_duo, k), a + c);
};
static_assert(qv::model_of<made_in_place>::actors == 6, "none is a copy");

constexpr qv::graph two_arms = [](qv::builder&, qv::value<float> k) {
  const auto left = qv::apply(make_trio, k).named("left");
  const auto right = qv::apply(make_duo, k).named("right");
  return qv::apply(
             qv::contiguous_inputs([](const trio& a, const duo& b) { return a.end() == b.begin() ? a[0] + b[0] : 0; }),
             left, right)
      .named("join");
};

TEST_CASE("a parallel instance can work in the caller's memory") {
  using sizes = qv::model_of<two_arms>;
  constexpr std::size_t bytes = sizes::arena_bytes_with<qv::dynamic_parallel>;
  alignas(sizes::alignment) std::array<std::byte, bytes> arena{};
  qv::pool workers{2};
  const qv::dynamic_parallel executor{workers};
  const auto model = qv::compile(two_arms).value();
  CHECK(model.instantiate(std::span{arena}.first(bytes - 1), executor).error().message() ==
        fmt::format("the arena needs {} bytes, and was given {}", bytes, bytes - 1));
  auto instance = model.instantiate(arena, std::span<std::byte>{}, executor).value();
  CHECK(support::output_of<float>(instance, 1.5F) == 3);
  CHECK(arena != decltype(arena){});
}

TEST_CASE("an instance or a stream prints its tasks, their lanes and their signals") {
  qv::pool workers{2};
  const auto model = qv::compile(two_arms).value();
  const auto instance = model.instantiate(qv::dynamic_parallel{workers});
  const std::string text = qv::to_text(instance);
  CHECK(text == containing("  task 0\n    in lane 0:\n      [0] "));
  CHECK(text == containing("  task 1\n    in lane 1:\n      [1] "));
  CHECK(text == containing("  task 2 after task 0, task 1\n    in lane 0:\n      [2] output0"));
  CHECK(qv::to_dot(instance) == containing("n5 -> n7 [style=dashed]\n  n6 -> n7 [style=dashed]"));
  CHECK(qv::to_text(qv::stream{model, workers, 2}) ==
        containing("  stage 2 after stage 1\n    for each step:\n      [2] "));
}

TEST_CASE("a push that races with close is refused or popped") {
  // The copy into the queue is where `close` finds the push, and it goes on once the popping thread has looked.
  struct slow_copy {  // NOLINT(*-special-member-functions)
    std::atomic<int>* phase;
    explicit slow_copy(std::atomic<int>& shared) : phase(&shared) {}
    slow_copy(const slow_copy& other) : phase(other.phase) {
      *phase = 1;
      while (*phase == 1) std::this_thread::yield();
    }
  };
  constexpr qv::graph net = [](qv::builder&, qv::value<slow_copy>, qv::value<int> n) { return n; };
  qv::pool workers{1};
  qv::stream stream{qv::compile(net).value(), workers, 2};
  std::atomic<int> phase;
  const slow_copy input{phase};
  const std::jthread producer{[&] { stream.push(input, 7).value(); }};
  while (phase == 0) std::this_thread::yield();
  stream.close();
  CHECK(!stream.drained());
  phase = 2;
  int n = 0;
  CHECK((stream.pop(n).value() && n == 7));
  CHECK((!stream.pop(n).value() && stream.drained()));
}

}  // namespace
