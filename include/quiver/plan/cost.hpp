#pragma once

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/plan/plan.hpp>

// Rough times, which only have to rank one way of sharing out work against another.

namespace quiver::detail::inline QUIVER_ISA {

inline constexpr index operations_a_nanosecond = 32;

/// For a loop, or a user's kernel that does not say what it takes. It is enough for it to be worth another thread.
inline constexpr index unknown_nanoseconds = 250;

/// From one thread's signal to the start of the work that waited for it on another.
inline constexpr index signal_nanoseconds = 100;

/// A primitive is split among threads in parts of at least this many operations.
inline constexpr index least_part = 100'000;

/// What work takes on one kind of hardware. The defaults are for one core of a processor.
struct target_costs {
  double launch_nanoseconds = 2;  ///< for each kernel
  double operations_a_nanosecond = detail::operations_a_nanosecond;
  double bytes_a_nanosecond = 16;      ///< between its kernels and its memory
  double transfer_nanoseconds = 0;     ///< for each copy to or from the host, with the wait for it
  double link_bytes_a_nanosecond = 1;  ///< of such a copy
};

constexpr bool worth_splitting(index cost) { return cost >= 2 * least_part; }

/// How many of a primitive's `units` of work make such a part.
constexpr index part_of(index units, index cost) { return divide_up(times(units, least_part), cost); }

constexpr bool has_unknown_cost(const node& n) {
  return (n.op == opcode::user && n.traits.cost == 0) || n.op == opcode::loop;
}

constexpr index nanoseconds_of(const plan& p, const step& s) {
  const node& n = p.nodes.data[s.node];
  if (s.kind != step_kind::compute) return 1;
  if (has_unknown_cost(n)) return unknown_nanoseconds;
  return 2 + (n.traits.cost / operations_a_nanosecond);
}

}  // namespace quiver::detail::inline QUIVER_ISA
