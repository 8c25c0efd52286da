// Random nests of branches, loops, calls and lists over vectors of changing length, against plain C++.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <random>
#include <span>
#include <stdexcept>
#include <tuple>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include "support/runtime_graphs.hpp"
#include "support/simulated_device.hpp"

namespace {

using namespace support;  // NOLINT(*-using-namespace)
using std::int64_t;
using numbers = std::vector<int64_t>;

/// The first three have no parts.
enum class form : std::uint8_t {
  add,
  grow,
  shrink,
  sequence,
  cond,
  switch_on,
  loop,
  scan,
  calls,
  recursion,
  tail_recursion,
  partials,
  list,
  count,
};

/// A function from two vectors to one. Every step reads its first vector, so no failure can be pruned away.
struct step {
  form kind = form::add;
  int64_t number = 0;
  std::vector<step> parts{};
  qv::device where = qv::device::unspecified;
};

step random_step(std::mt19937& bits, int depth) {
  constexpr std::array leaves{form::add, form::add, form::add, form::grow, form::grow, form::shrink};
  const auto number = static_cast<int64_t>(bits() % 4);
  if (depth == 0 || bits() % 6 == 0) return {leaves[bits() % leaves.size()], number};
  const auto kind = static_cast<form>(3 + (bits() % (static_cast<unsigned>(form::count) - 3)));
  return {kind, number, {random_step(bits, depth - 1), random_step(bits, depth - 1)}};
}

constexpr int64_t longest = 4;

// In plain C++. A vector of fewer than two cannot shrink, and then it throws.

int64_t total(const numbers& x) { return std::accumulate(x.begin(), x.end(), int64_t{0}); }

numbers raised(numbers x, int64_t by) {
  for (int64_t& one : x) one = (one + by) & 31;
  return x;
}

numbers expected(const step& s, numbers x, numbers y);

numbers expected_of_repetition(const step& s, numbers x, numbers y) {
  const auto a = [&](const numbers& u, const numbers& v) { return expected(s.parts[0], u, v); };
  const int64_t turns = total(x) % 3;
  if (s.kind == form::loop) {
    for (int64_t i = 0; i < turns; ++i) y = std::exchange(x, a(raised(y, i), x));
    return raised(x, total(y));
  }
  if (s.kind == form::scan) {
    int64_t sums = 0;
    for (const int64_t row : x) sums += total(y), y = a(raised(y, row), x);
    return raised(y, sums);
  }
  std::vector<numbers> all{x};
  for (int64_t i = 0; i < turns; ++i) all.push_back(a(all.back(), s.kind == form::recursion ? x : y));
  if (s.kind != form::list) return all.back();
  return raised(all.back(), turns + total(all[static_cast<std::size_t>(turns / 2)]));
}

numbers expected(const step& s, numbers x, numbers y) {
  const auto a = [&](const numbers& u, const numbers& v) { return expected(s.parts[0], u, v); };
  const auto b = [&](const numbers& u, const numbers& v) { return expected(s.parts[1], u, v); };
  switch (s.kind) {
    case form::add: return raised(x, total(y) + s.number);
    case form::grow:
      if (std::ssize(x) < longest) x.push_back(total(y) & 31);
      return x;
    case form::shrink: return x.size() < 2 ? throw std::length_error{"too short"} : numbers(x.begin() + 1, x.end());
    case form::sequence: return b(a(x, y), x);
    case form::cond: return (s.number == 0 ? std::ssize(x) : total(x)) % 2 == 0 ? a(x, y) : b(x, y);
    case form::switch_on: return total(x) % 3 == 0 ? a(x, y) : total(x) % 3 == 1 ? b(y, x) : y;
    case form::calls: return raised(a(x, y), total(a(y, x)));
    case form::partials: return total(x) % 2 == 0 ? a(x, y) : b(y, y);
    default: return expected_of_repetition(s, std::move(x), std::move(y));
  }
}

// As a graph.

rt::value raised(rt::value x, rt::value by) { return (x + by) & 31; }

rt::value traced(rt::builder& g, const step& s, rt::value x, rt::value y);

rt::function function_of(rt::builder& top, const step& s) {
  const rt::function f = top.declare("f", 2);
  top.define(f, [&](rt::builder& g, rt::value x, rt::value y) { return traced(g, s, x, y); });
  return f;
}

rt::value traced_recursion(rt::builder& top, const step& s, rt::value first, rt::value second) {
  const rt::function f = top.declare("repeat", 3);
  top.define(f, [&](rt::builder& g, rt::value n, rt::value x, rt::value y) {
    const auto deeper = [&] {
      if (s.kind == form::recursion) return traced(g, s.parts[0], g.call(f, {n - 1, x, y}), x);
      return g.call(f, {n - 1, traced(g, s.parts[0], x, y), y});
    };
    return qv::cond(n == 0, [&] { return x; }, deeper);
  });
  return top.call(f, {qv::sum(first) % 3, first, second});
}

rt::value traced_loop(rt::builder& g, const step& s, rt::value x, rt::value y) {
  const auto a = [&](rt::value u, rt::value v) { return traced(g, s.parts[0], u, v); };
  const rt::value turns = qv::sum(x) % 3;
  if (s.kind == form::loop) {
    const auto [u, v] = qv::for_loop(turns, std::tuple{x, y}, [&](rt::value i, rt::value now, rt::value before) {
      return std::tuple{a(raised(before, i), now), now};
    });
    return raised(u, qv::sum(v));
  }
  if (s.kind == form::scan) {
    const auto [last, sums] =
        qv::scan(y, x, [&](rt::value now, rt::value row) { return std::tuple{a(raised(now, row), x), qv::sum(now)}; });
    return raised(last, qv::sum(qv::cast<int64_t>(sums)));
  }
  const rt::value last = g.constant(-1);
  const rt::value all = qv::while_loop(
      g.list({x}), [&](rt::value list) { return g.length(list) <= turns; },
      [&](rt::value list) { return g.append(list, a(g.item(list, last), y)); });
  return raised(g.item(all, last), g.length(g.erase(all, last)) + qv::sum(g.item(all, turns / 2)));
}

rt::value traced_here(rt::builder& g, const step& s, rt::value x, rt::value y) {
  const auto a = [&] { return traced(g, s.parts[0], x, y); };
  const auto b = [&](rt::value u, rt::value v) { return traced(g, s.parts[1], u, v); };
  switch (s.kind) {
    case form::add: return raised(x, qv::sum(y) + s.number);
    case form::grow:
      return qv::cond(
          qv::extent<0>(x) < longest, [&] { return qv::concat<0>(x, qv::reshape<1>(qv::sum(y) & 31)); },
          [&] { return x; });
    case form::shrink: return qv::slice<0, 1>(x);
    case form::sequence: return b(a(), x);
    case form::cond:
      return qv::cond((s.number == 0 ? qv::extent<0>(x) : qv::sum(x)) % 2 == 0, a, [&] { return b(x, y); });
    case form::switch_on: return qv::switch_on(qv::sum(x) % 3, a, [&] { return b(y, x); }, [&] { return y; });
    case form::calls: {
      const rt::function f = function_of(g, s.parts[0]);
      return raised(g.call(f, {x, y}), qv::sum(g.call(f, {y, x})));
    }
    case form::partials:
      return g.call(g.select(qv::sum(x) % 2,
                             {g.partial(function_of(g, s.parts[0]), {x}), g.partial(function_of(g, s.parts[1]), {y})}),
                    {y});
    case form::recursion:
    case form::tail_recursion: return traced_recursion(g, s, x, y);
    default: return traced_loop(g, s, x, y);
  }
}

rt::value traced(rt::builder& g, const step& s, rt::value x, rt::value y) {
  return g.on({s.where}, [&] { return traced_here(g, s, x, y); });
}

std::optional<numbers> expected_or_failure(const step& s, const numbers& x, const numbers& y) {
  try {
    return expected(s, x, y);
  } catch (const std::length_error&) {
    return std::nullopt;
  }
}

void check_run(rt::instance& instance, const numbers& x, const numbers& y, const std::optional<numbers>& wanted) {
  const std::array given{tensor_of<int64_t>({std::ssize(x)}, x), tensor_of<int64_t>({std::ssize(y)}, y)};
  numbers found;
  const qv::result<> outcome = instance.run(given[0], given[1], found);
  INFO((outcome ? "it ran" : outcome.error().message()));
  CHECK((outcome ? wanted == found : !wanted && outcome.error().cause().starts_with("slice(")));
}

/// What `resize` says of the output must be true, and it may fail only if the run does.
void check_forecast(rt::instance& instance, const numbers& x, const numbers& y, const numbers& wanted) {
  const auto type_of = [](const numbers& some) { return qv::tensor_type{qv::dtype::int64, {std::ssize(some)}}; };
  const qv::result<rt::known_types> found = instance.resize(std::array{type_of(x), type_of(y)});
  INFO((found ? "it planned" : found.error().message()));
  CHECK((found && found->front().value_or(type_of(wanted)) == type_of(wanted)));
}

/// Runs each instance on a few random inputs, and returns how many of those are to fail.
unsigned check_runs(const step& whole, std::span<rt::instance> instances, std::mt19937& bits) {
  unsigned failures = 0;
  for (int trial = 0; trial < 3; ++trial) {
    std::array<numbers, 2> inputs{numbers(bits() % longest), numbers(bits() % longest)};
    for (numbers& one : inputs) std::ranges::generate(one, [&] { return bits() % 32; });
    const std::optional<numbers> wanted = expected_or_failure(whole, inputs[0], inputs[1]);
    failures += wanted ? 0 : 1;
    if (wanted && trial == 1) check_forecast(instances[0], inputs[0], inputs[1], *wanted);
    for (rt::instance& instance : instances) check_run(instance, inputs[0], inputs[1], wanted);
  }
  return failures;
}

rt::graph graph_for(const step& whole) {
  return graph_of<2>([&](rt::builder& g, rt::value x, rt::value y) { return traced(g, whole, x, y); });
}

/// Asks for a device, or none, for about a third of the steps.
void scatter(step& s, std::mt19937& bits) {
  if (bits() % 3 == 0) s.where = static_cast<qv::device>(1 + (bits() % 4));
  for (step& part : s.parts) scatter(part, bits);
}

constexpr unsigned seeds = 40;

TEST_CASE("random control flow agrees with plain C++, in each mode and on a pool") {
  const rt::registry kernels = rt::all_kernels();
  qv::pool workers{3};
  unsigned failures = 0;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    std::mt19937 bits{seed};
    const step whole = random_step(bits, 3);
    const rt::graph net = graph_for(whole);
    const rt::model fused = qv::compile(net, kernels, {.cached_plans = seed % 4 == 0 ? 1 : 64}).value();
    const rt::model unfused = qv::compile(net, kernels, {.op_by_op = true}).value();
    std::array instances{fused.instantiate(), fused.instantiate(qv::dynamic_parallel{workers}),
                         fused.instantiate(qv::static_parallel<2>{workers}),
                         seed % 2 == 0 ? unfused.instantiate() : unfused.instantiate(qv::dynamic_parallel{workers})};
    failures += check_runs(whole, instances, bits);
  }
  CHECK(failures > 0);
  CHECK(failures < seeds);
}

TEST_CASE("random control flow agrees with plain C++ when it is scattered over the host and two devices") {
  using enum qv::detail::opcode;
  const rt::registry kernels = rt::all_kernels();
  qv::pool workers{3};
  std::array<simulated::panel, 2> panels;
  for (unsigned seed = 0; seed < 2 * seeds; ++seed) {
    CAPTURE(seed);
    std::mt19937 bits{seed};
    step whole = random_step(bits, 3);
    if (seed % 4 != 0) scatter(whole, bits);
    panels[1].lacking = {std::array{concat, reduce, loop, gather, matmul}[seed % 5]};
    // The second is so fast that automatic placement uses it too.
    const rt::options settings{.place = {seed % 2 == 0 ? qv::device::cuda : qv::device::opencl},
                               .devices = {simulated::open(panels[0]),
                                           simulated::open(panels[1], qv::device::opencl, {}, {1, 1e3, 1e3, 3, 1e3})},
                               .op_by_op = seed % 7 == 6};
    const rt::model model = qv::compile(graph_for(whole), kernels, settings).value();
    std::array instances{model.instantiate(), model.instantiate(qv::dynamic_parallel{workers})};
    check_runs(whole, instances, bits);
  }
  for (const simulated::panel& one : panels) {
    CHECK(std::ranges::count(one.log, 'L') > 10 * seeds);
    CHECK(one.blocks == 0);
    CHECK(one.programs == 0);
  }
}

}  // namespace
