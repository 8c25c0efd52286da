#pragma once

#include <algorithm>

#include <quiver/core/platform.hpp>
#include <quiver/ir/graph.hpp>
#include <quiver/plan/cost.hpp>

// What the nodes of a graph that is not yet fused would take on some hardware.

namespace quiver::detail::inline QUIVER_ISA {

/// How often a loop is taken to turn.
inline constexpr double assumed_turns = 16;

/// The CPU, as it is weighed against a device. Work that could go to one is mostly products, which run near its peak.
constexpr target_costs host_costs(int threads) {
  return {.launch_nanoseconds = 10, .operations_a_nanosecond = 80. * threads, .bytes_a_nanosecond = 32};
}

constexpr double transfer_nanoseconds(const target_costs& on, index bytes) {
  return on.transfer_nanoseconds + (static_cast<double>(bytes) / on.link_bytes_a_nanosecond);
}

/// Whether fusion is likely to put a node into the kernel before it.
constexpr bool likely_fuses(const graph& g, const node& n) {
  return n.op == opcode::map && std::ranges::any_of(g.operands[n.inputs], [&](id input) {
           const node& maker = g.producer(input);
           return maker.region == n.region && (maker.op == opcode::map || maker.traits.takes_epilogue);
         });
}

constexpr index bytes_moved(const graph& g, const node& n) {
  const bool picks = n.op == opcode::gather || n.op == opcode::get_row || n.op == opcode::slice;
  index bytes = g.type(n.outputs.first).bytes() * (picks ? 2 : 1);
  for (int k = 0; !picks && k < n.inputs.count; ++k) bytes += g.type(g.input(n, k)).bytes();
  return bytes;
}

/// A branch counts as the mean of its cases. The graph is scheduled, if the node has regions.
constexpr double nanoseconds_on(const target_costs& on, const graph& g, const node& n) {  // NOLINT(misc-no-recursion)
  if (n.regions.count > 0) {
    double total = on.launch_nanoseconds + on.transfer_nanoseconds;  // the host may have to decide
    for (const region& inner : g.regions[n.regions]) {
      for (const id member : g.order[inner.nodes]) total += nanoseconds_on(on, g, g.nodes[member]);
    }
    return n.op == opcode::loop ? total * assumed_turns : total / n.regions.count;
  }
  if (has_unknown_cost(n)) return unknown_nanoseconds;
  if (n.traits.cost == 0 || n.op == opcode::pack) return 0;
  const double arithmetic = static_cast<double>(n.traits.cost) / on.operations_a_nanosecond;
  if (likely_fuses(g, n)) return arithmetic;
  return on.launch_nanoseconds + std::max(arithmetic, static_cast<double>(bytes_moved(g, n)) / on.bytes_a_nanosecond);
}

}  // namespace quiver::detail::inline QUIVER_ISA
