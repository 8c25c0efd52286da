#pragma once

#include <algorithm>

#include <quiver/core/platform.hpp>
#include <quiver/ir/graph.hpp>
#include <quiver/plan/cost.hpp>

// What whole regions would take: roughly before they are placed and fused, and more closely once they are planned.

namespace quiver::detail::inline QUIVER_ISA {

/// A branch counts as the mean of its cases. `time_of(node)` is for a node without regions.
constexpr double nanoseconds_through(const cost_model& on, const graph& g, const node& n,  // NOLINT(misc-no-recursion)
                                     const auto& time_of) {
  if (n.regions.count == 0) return time_of(n);
  double total = on.launch_nanoseconds + on.transfer_nanoseconds;  // the host may have to decide
  for (const region& inner : g.regions[n.regions]) {
    for (const id member : g.order[inner.nodes]) total += nanoseconds_through(on, g, g.nodes[member], time_of);
  }
  return n.op == opcode::loop ? total * assumed_turns : total / n.regions.count;
}

/// Whether fusion is likely to put a node into the kernel before it.
constexpr bool likely_fuses(const graph& g, const node& n) {
  return n.op == opcode::map && std::ranges::any_of(g.operands[n.inputs], [&](id input) {
           const node& maker = g.producer(input);
           return maker.region == n.region && (maker.op == opcode::map || maker.traits.takes_epilogue);
         });
}

/// For a graph that is not yet fused. It is scheduled, if the node has regions.
constexpr double nanoseconds_on(const cost_model& on, const graph& g, const node& whole) {
  return nanoseconds_through(on, g, whole, [&](const node& n) {
    const workload own = n.op == opcode::pack ? workload{} : workload_of(on, g, n);
    return on.nanoseconds(likely_fuses(g, n) ? workload{.steps = own.steps, .approximations = own.approximations}
                                             : own);
  });
}

/// One run of a plan, on one thread or on its device. What it reads is in the cache only if all that it uses fits.
constexpr double predicted_nanoseconds(const plan& p) {
  const cost_model& on = p.tuned.costs;
  const auto in_use = static_cast<double>(p.bytes.arena + p.bytes.store);
  constexpr double launches_in_a_run = 4;  // its arguments, and finding its plan
  const auto time_of = [&](const node& n) {
    if (n.group != none) return p.groups[n.group].decision.nanoseconds / p.groups[n.group].members.count;
    const workload own = workload_in(p, p, n);
    const bool has_weights = std::ranges::any_of(p.operands[n.inputs], [&](id input) {
      return p.producer(input).region == model_region && static_cast<double>(p.type(input).bytes()) > own.bytes / 2;
    });
    return (own.launches * on.launch_nanoseconds) + on.busy_nanoseconds(own, has_weights ? in_use : own.bytes);
  };
  double total = p.mode.offloaded ? on.transfer_nanoseconds : launches_in_a_run * on.launch_nanoseconds;
  for (const id current : p.order[p.regions[run_region].nodes])
    total += nanoseconds_through(on, p, p.nodes[current], time_of);
  return total;
}

}  // namespace quiver::detail::inline QUIVER_ISA
