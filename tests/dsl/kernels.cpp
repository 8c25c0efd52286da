#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <ostream>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#include <doctest/doctest.h>

#include "support/graphs.hpp"

namespace {

using support::output_of;
using support::start;
using trio = qv::tensor<float, 3>;
using log_book = std::vector<int>;

int twice(int x) { return 2 * x; }

struct scale_by {
  float factor;
  float operator()(float x) const { return factor * x; }
};

struct smoother {
  float level = 0;
  float step(float x) { return level += (x - level) / 2; }
};

int calls = 0;  // NOLINT(*-non-const-global-variables): a kernel cannot capture it by reference

constexpr auto counted = [](auto x) {
  ++calls;
  return x;
};

TEST_CASE("a kernel is a lambda, a function or a function object, and keeps its captures") {
  constexpr qv::graph net = [](qv::builder& g, qv::value<int> n, qv::value<float> x) {
    for (int i = 1; i <= 3; ++i) n = qv::apply([i](int v) { return (10 * v) + i; }, n);
    x = qv::apply(scale_by{2}, qv::apply(scale_by{3}, x));
    return std::tuple{qv::apply(twice, n), qv::apply([](float a, int b) { return a + static_cast<float>(b); }, x, 4),
                      g.apply([] { return std::string{"none"}; })};
  };
  int n = 0;
  float x = 0;
  std::string word;
  REQUIRE(start(net).run(7, 1.5F, n, x, word));
  CHECK(n == 2 * 7123);
  CHECK(x == 13);
  CHECK(word == "none");
}

TEST_CASE("a graph that captures is compiled by name") {
  static constexpr qv::graph net = [step = 5](qv::builder&, qv::value<int> n) { return n + step; };
  auto instance = qv::compile<net>().value().instantiate();
  CHECK(output_of<int>(instance, 2) == 7);
}

TEST_CASE("a returned tuple splits into values, however large") {
  using wide = qv::tensor<int, 5000>;
  constexpr qv::graph net = [](qv::builder&, qv::value<int> n) {
    const auto [half, odd] = qv::apply([](int v) { return std::tuple{v / 2, v % 2 == 1}; }, n);
    const auto [ramp, text] = qv::apply(
        [](int from) {
          std::tuple<wide, std::string> both{wide{}, std::string(40, 'x')};
          std::iota(std::get<0>(both).begin(), std::get<0>(both).end(), from);
          return both;
        },
        half);
    return std::tuple{odd, qv::max(ramp), text};
  };
  bool odd = false;
  int largest = 0;
  std::string text;
  REQUIRE(start(net).run(9, odd, largest, text));
  CHECK(odd);
  CHECK(largest == 5003);
  CHECK(text == std::string(40, 'x'));
}

TEST_CASE("returned references are copied while the arguments live") {
  constexpr qv::graph net = [](qv::builder&, qv::value<std::ostream&> log, qv::value<float> a, qv::value<float> b) {
    const auto [low, high] =
        qv::apply([](const float& x, const float& y) { return x < y ? std::tie(x, y) : std::tie(y, x); }, a, b);
    const auto both = qv::apply([](const float& x, const float& y) { return std::minmax(x, y); }, a, b);
    qv::apply([](std::ostream& out, auto& pair) -> std::ostream& { return out << pair.first << ' ' << pair.second; },
              log, both);
    return high - low;
  };
  auto instance = start(net);
  std::ostringstream log;
  CHECK(output_of<float>(instance, log, 5.0F, 2.0F) == 3);
  CHECK(log.str() == "2 5");
}

TEST_CASE("a value can be a tuple, or an integer by any of its names") {
  constexpr qv::graph net = [](qv::builder& g, qv::value<long long> n) {  // NOLINT(*-runtime-int)
    n = n + qv::apply([](const std::tuple<int, char>& both) { return std::int64_t{std::get<0>(both)}; },
                      g.object<std::tuple<int, char>>(4, 'x'));
    return n;
  };
  auto instance = start(net);
  CHECK(output_of<std::int64_t>(instance, 3) == 7);
}

TEST_CASE("pure kernels that write outputs of different shapes do not merge") {
  constexpr qv::graph net = [](qv::builder&, qv::value<float> first) {
    constexpr auto count = [](float from, auto& out) { std::iota(out.begin(), out.end(), from); };
    return qv::sum(qv::apply(qv::pure(qv::into<qv::tensor<float, 4>>(count)), first)) +
           qv::sum(qv::apply(qv::pure(qv::into<qv::tensor<float, 8>>(count)), first));
  };
  auto instance = start(net);
  CHECK(output_of<float>(instance, 1.0F) == 10 + 36);
}

TEST_CASE("a result's error fails the run after it has been mapped too") {
  constexpr qv::graph net = [](qv::builder& g) {
    return g.apply([] { return qv::result<int>{qv::error{"no"}}.map([](int n) { return n + 1; }); });
  };
  int n = 0;
  CHECK(start(net).run(n).error().cause() == "no");
}

TEST_CASE("a kernel writes into the outputs that it is given") {
  constexpr qv::graph net = [](qv::builder&, qv::value<trio> x) {
    const auto reverse = [](const trio& in, trio& out, float& total, std::string& note) {
      std::reverse_copy(in.begin(), in.end(), out.begin());
      total += in[0] + in[1] + in[2];
      note += "reversed";
    };
    return qv::apply(qv::into<trio, float, std::string>(reverse), x + 1);
  };
  trio y{};
  float total = 100;
  std::string note = "old";
  REQUIRE(start(net).run(trio{1, 2, 3}, y, total, note));
  CHECK(y == trio{4, 3, 2});
  CHECK(total == 9);
  CHECK(note == "reversed");
}

TEST_CASE("a kernel sees a bounded tensor as a span of this run's elements") {
  using block = qv::tensor<float, qv::up_to(8), 2>;
  constexpr qv::graph net = [](qv::builder&, qv::value<block> x) {
    const auto flip = [](std::span<const float> in, std::span<float> out) {
      std::reverse_copy(in.begin(), in.end(), out.begin());
    };
    return std::tuple{qv::apply(qv::into<block>(flip), x * 2),
                      qv::apply([](std::span<const float> in) { return in.size(); }, x)};
  };
  std::vector<float> y(4);
  std::size_t size = 0;
  REQUIRE(start(net).run(std::vector<float>{1, 2, 3, 4}, y, size));
  CHECK(y == std::vector<float>{8, 6, 4, 2});
  CHECK(size == 4);
}

TEST_CASE("a kernel's error fails the run, with the node's name and line") {
  static constexpr auto root = [](float x) -> qv::result<float> {
    if (x < 0) return qv::error{"negative"};
    return std::sqrt(x);
  };
  constexpr int line = __LINE__ + 1;
  constexpr qv::graph net = [](qv::builder&, qv::value<float> x) { return qv::apply(root, x).named("root") + 1; };
  auto instance = start(net);
  float y = -1;
  const auto outcome = instance.run(-4.0F, y);
  REQUIRE(!outcome);
  CHECK(outcome.error().code() == qv::errc::kernel_failed);
  CHECK(outcome.error().message() == fmt::format("kernels.cpp:{}: root: negative", line));
  CHECK(y == -1);
  CHECK(output_of<float>(instance, 9.0F) == 4);
}

TEST_CASE("a kernel's exception becomes the run's error") {
  constexpr qv::graph net = [](qv::builder&, qv::value<int> n) {
    qv::apply(
        [](int v) {
          if (v == 1) throw std::out_of_range{"one"};
        },
        n)
        .named("first");
    qv::apply(
        [](int v) {
          if (v == 2) throw 2;
        },
        n)
        .named("second");  // NOLINT(*-exception-baseclass)
  };
  auto instance = start(net);
  const auto first = instance.run(1);
  REQUIRE(!first);
  CHECK(first.error().code() == qv::errc::exception);
  CHECK(first.error().node() == "first");
  CHECK(first.error().cause() == "threw: one");
  CHECK(instance.run(2).error().node() == "second");
  CHECK(instance.run(3));
}

TEST_CASE("each instance has its own copy of a kernel that changes, and of an object") {
  constexpr qv::graph net = [](qv::builder& g, qv::value<int> n) {
    const auto history = g.object<log_book>(2U, 50);
    const auto remember = [](log_book& all, int v) {
      all.push_back(v);
      return std::accumulate(all.begin(), all.end(), 0);
    };
    return std::tuple{qv::apply([total = 10](int v) mutable { return total += v; }, n),
                      qv::apply(remember, history, n)};
  };
  const auto model = qv::compile(net).value();
  auto one = model.instantiate();
  auto other = model.instantiate();
  const auto step = [](auto& instance, int n) {
    std::array<int, 2> both{};
    REQUIRE(instance.run(n, both[0], both[1]));
    return both;
  };
  CHECK(step(one, 1) == std::array{11, 101});
  const auto saved = one.snapshot();
  CHECK(step(one, 2) == std::array{13, 103});
  CHECK(step(other, 5) == std::array{15, 105});
  other.restore(saved);
  CHECK(step(other, 7) == std::array{18, 108});
  one.reset();
  CHECK(step(one, 1) == std::array{11, 101});
}

TEST_CASE("kernels that share the caller's object run in the order written") {
  constexpr qv::graph net = [](qv::builder&, qv::value<smoother&> filter, qv::value<const log_book&> table,
                               qv::value<float> x) {
    const auto first = qv::apply(&smoother::step, filter, x);
    const auto second = qv::apply(&smoother::step, filter, x);
    return std::tuple{second, first, qv::apply([](const log_book& all) { return all.back(); }, table)};
  };
  smoother filter;
  float first = 0;
  float second = 0;
  int last = 0;
  REQUIRE(start(net).run(filter, log_book{4, 5}, 8.0F, second, first, last));
  CHECK(first == 4);
  CHECK(second == 6);
  CHECK(filter.level == 6);
  CHECK(last == 5);
}

TEST_CASE("control arrows order side effects against the order written") {
  constexpr qv::graph net = [](qv::builder&, qv::value<log_book*> log, qv::value<bool> more) {
    const auto write = [&](int n) { return qv::apply([n](log_book* to) { to->push_back(n); }, log); };
    const auto a = write(1);
    const auto b = qv::cond(more, [&] { return write(2); }, [] {});
    const auto c = write(3);
    a.after(b);
    b.after(c);
  };
  log_book log;
  REQUIRE(start(net).run(&log, true));
  CHECK(log == log_book{3, 2, 1});
}

TEST_CASE("only a pure kernel is pruned, merged or folded") {
  constexpr auto body = [](qv::builder& g, qv::value<int> n, auto kernel) {
    qv::apply(kernel, n + 1);
    return qv::apply(kernel, n) + qv::apply(kernel, n) + qv::apply(kernel, g.constant(100));
  };
  const auto count = [](const auto& net) {
    calls = 0;
    auto instance = start(net);
    const int in_compile = std::exchange(calls, 0);
    CHECK(output_of<int>(instance, 3) == 106);
    return std::array{in_compile, calls};
  };
  using traced = decltype(body);
  CHECK(count(qv::graph{[](qv::builder& g, qv::value<int> n) { return traced{}(g, n, counted); }}) == std::array{0, 4});
  CHECK(count(qv::graph{[](qv::builder& g, qv::value<int> n) { return traced{}(g, n, qv::pure(counted)); }}) ==
        std::array{1, 1});
}

using duo = qv::tensor<float, 2>;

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
constexpr auto filled = qv::contiguous_outputs(qv::into<trio, duo, trio>(count_up));

constexpr auto make_trio = [](float v) noexcept { return trio{v, v, v}; };
constexpr auto make_duo = [](float v) noexcept { return duo{v, v}; };

constexpr qv::graph blocks = [](qv::builder& g, qv::value<trio> x, qv::value<float> k) {
  const auto made = qv::apply(make_duo, k);
  const auto mixed = qv::apply(summed, x, k, made, g.weight<trio>("w"));
  const auto [a, b, c] = qv::apply(filled, k);
  const auto [d, e, f] = qv::apply(qv::pure(filled), g.constant(10.0F));  // in `compile`
  return std::tuple{mixed, qv::apply(summed, a, 1.0F, b, c), qv::apply(summed, c, 1.0F, made, c),
                    qv::apply(summed, d, k, e, f), b};
};

TEST_CASE("a kernel that asks gets its inputs or its outputs in one block") {
  qv::weights weights;
  weights.set("w", trio{4, 5, 6});
  std::array<float, 4> sums{};
  duo b{};
  REQUIRE(support::start(blocks, weights).run(trio{1, 2, 3}, 2.0F, sums[0], sums[1], sums[2], sums[3], b));
  CHECK(sums == std::array<float, 4>{2 * (6 + 4 + 15), 44, 24 + 4 + 24, 2 * 108});
  CHECK(b == duo{5, 6});
}

constexpr qv::graph made_in_place = [](qv::builder&, qv::value<float> k) {
  const auto [a, b, c] = qv::apply(filled, k);
  return qv::apply(summed, qv::apply(make_trio, k), qv::apply(summed, a, k, b, c), qv::apply(make_duo, k), a + c);
};
static_assert(qv::model_of<made_in_place>::actors == 6, "none is a copy");

}  // namespace
