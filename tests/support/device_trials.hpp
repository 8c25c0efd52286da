#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <utility>
#include <vector>

#include "support/device_primitives.hpp"

// What any device must do as the CPU does. Each `try_...` takes an open device.

namespace support::on_device {

/// Counts from 0 for as long as `go_on(counter, value)`, and gives the last value.
inline id counted(builder& b, id first, const auto& go_on, const auto& next) {
  const auto test = [&](const operands& now) { return id{go_on(term{b, now[0]}, term{b, now[1]})}; };
  const auto body = [&](const operands& now) { return operands{term{b, now[0]} + 1., next(now[0], now[1])}; };
  return b.loop("loop", {}, {b.scalar(index{}), first}, test, body) + 1;
}

inline term total_of(builder& b, id x) { return {b, ops::reduce(b, x, reduction::sum, {}, qv::reduced::dropped)}; }

inline id chosen(builder& b, id selector, int cases, id x) {
  return b.branch(cases > 2 ? "switch_on" : "cond", {}, selector, cases,
                  [&](int k) { return operands{k == 1 ? x : id{term{b, x} * (k + 2.)}}; });
}

inline void try_control(const rt::accelerator& device) {
  trial t;
  for (const bool which : {false, true}) {
    t.add("cond", {t.any({5}), datum{which}}, [](builder& b, const operands& x) { return chosen(b, x[1], 2, x[0]); });
  }
  t.add("switch", {t.any({5}), datum{index{2}}},
        [](builder& b, const operands& x) { return chosen(b, x[1], 3, x[0]); });
  for (const double limit : {-1, 1000}) {
    t.add("a branch in a loop", {t.any({5}), datum{static_cast<float>(limit)}}, [](builder& b, const operands& x) {
      return counted(
          b, abs(term{b, x[0]}) + 1., [&](term /*turn*/, term v) { return total_of(b, v) < term{b, x[1]}; },
          [&](id turn, id v) { return term{b, chosen(b, term{b, turn} < 2., 2, v)} * 1.5; });
    });
  }
  t.add("rows", {t.any({6, 5})}, [](builder& b, const operands& x) {
    return counted(
        b, x[0], [](term turn, term /*v*/) { return turn < 5.; },
        [&](id turn, id v) {
          const term sum = term{b, ops::get_row(b, v, turn)} + term{b, ops::get_row(b, x[0], term{b, turn} + 1.)};
          return ops::set_row(b, v, term{b, turn} + 1., sum);
        });
  });
  t.add("a row of an input", {t.any({4, 3}), datum{index{2}}, t.any({3})},
        [](builder& b, const operands& x) { return ops::set_row(b, x[0], x[1], x[2]); });
  t.check(device);
}

/// A position out of range gives the CPU's error, and ends a loop.
inline void try_bad_positions(const rt::accelerator& device) {
  const auto fails_alike = [&](std::vector<datum> inputs, trial::body make) {
    trial t;
    t.add("culprit", std::move(inputs), std::move(make));
    const std::int64_t launches = device.statistics().launches;
    const auto found = t.run(trial::on(device));
    REQUIRE(!found);
    CHECK(found.error().code() == qv::errc::out_of_range);
    CHECK(found.error().message() == t.run().error().message());
    CHECK(device.statistics().launches > launches);
  };
  const datum table = trial{}.any({5, 3});
  const auto take = [](builder& b, const operands& x) { return ops::gather(b, x[0], x[1], 0); };
  std::vector<index> positions(2000, 5);
  positions[0] = 4, positions[1] = -6;
  fails_alike({table, tensor_of<index>(dtype::int32, {2000}, positions)}, take);
  fails_alike({table, tensor_of<index>(dtype::uint64, {2}, {1, -1})}, take);
  fails_alike({table, datum{index{3}}}, [](builder& b, const operands& x) { return chosen(b, x[1], 3, x[0]); });
  fails_alike({table}, [](builder& b, const operands& x) {
    return counted(
        b, x[0], [](term turn, term /*v*/) { return turn < 1e15; },
        [&](id turn, id v) { return term{b, v} + term{b, ops::gather(b, x[0], turn, 0)}; });
  });
}

/// Grows a graph from a seed. Values are read several times, and written over once they are spent.
class random_graph {
 public:
  random_graph(builder& b, operands inputs, std::uint64_t seed) : b_(b), values_(std::move(inputs)), random_(seed) {}

  id grow(int steps) {
    for (int k = 0; k < steps; ++k) values_.push(step(values_[values_.size - 1 - below(2)]));
    operands flat;
    for (const int back : {1, 2, 5}) flat.push(ops::reshape(b_, values_[values_.size - back], {0}));
    return ops::concat(b_, flat, 0);
  }

 private:
  int below(index end) { return static_cast<int>(random_() % static_cast<std::uint64_t>(end)); }

  /// An earlier value that broadcasts against `x`.
  term partner(id x) {
    for (;;) {
      const id other = values_[below(values_.size)];
      if (shape both = b_.type(x).shape; ops::broadcast_into(both, b_.type(other).shape)) return {b_, other};
    }
  }

  id step(id value) {
    const term x{b_, value};
    const int axis = below(3);
    const index extent = b_.type(x).shape[axis];
    switch (below(12)) {
      case 0: return ops::transpose(b_, x, {axis, (axis + 2) % 3, (axis + 1) % 3});
      case 1: return ops::take_every(b_, x, axis, extent - 1, -2, (extent + 1) / 2);
      case 2: return ops::pad(b_, x, x.number(0.5), axis, 1, below(3), qv::pad_mode::edge);
      case 3: return ops::concat(b_, {x, -x}, axis);
      case 4: return ops::reduce(b_, x, reduction::maximum, axis, qv::keep_axes);
      case 5: return ops::softmax(b_, x, axis);
      case 6: return tanh(term{b_, ops::matmul(b_, x, ops::transpose(b_, x, {0, 2, 1}))} * 0.125);
      case 7: return chosen(b_, total_of(b_, values_[0]) < 0., 2, x);
      case 8: return x * partner(x);
      case 9: return sigmoid(x) - partner(x);
      default: return x + partner(x);
    }
  }

  builder& b_;  // NOLINT(*-ref-data-members)
  operands values_;
  std::mt19937_64 random_;
};

inline void try_random_graphs(const rt::accelerator& device, std::uint64_t first_seed = 0, std::uint64_t count = 4) {
  trial t;
  for (std::uint64_t seed = first_seed; seed < first_seed + count; ++seed) {
    t.random.seed(seed);
    const auto extent = [&](std::uint64_t most) { return static_cast<index>(2 + (t.random() % most)); };
    const shape whole{extent(3), extent(20), extent(45)};
    t.add(
        fmt::format("seed {}", seed), {t.any(whole), t.any({1, 1, whole[2]}), t.any({whole[0], whole[1], 1})},
        [=](builder& b, const operands& x) { return random_graph{b, x, seed}.grow(10); }, 1e-4);
  }
  t.check(device);
}

inline constexpr std::array<std::pair<const char*, void (*)(const rt::accelerator&)>, 10> trials{{
    {"steps", try_steps},
    {"casts", try_casts},
    {"movement", try_movement},
    {"reductions", try_reductions},
    {"products", try_products},
    {"windows", try_windows},
    {"attention", try_attention},
    {"control", try_control},
    {"bad positions", try_bad_positions},
    {"random graphs", [](const rt::accelerator& device) { try_random_graphs(device); }},
}};

}  // namespace support::on_device
