#pragma once

#include <algorithm>
#include <utility>

#include <quiver/core/platform.hpp>
#include <quiver/plan/liveness.hpp>
#include <quiver/plan/plan.hpp>

// The order of a graph whose nodes have groups, and the memory that an order needs.

namespace quiver::detail::inline QUIVER_ISA {

/// A node, or all the members of its group.
constexpr ids with_its_group(const plan& p, id n) {
  if (p.nodes[n].group == none) return {n};
  ids all;
  for (const group_member& one : p.members[p.groups[p.nodes[n].group].members]) all.push(one.node);
  return all;
}

/// Visits the nodes of its own region that a node waits for.
constexpr void each_before(const graph& g, const node& n, const auto& visit) {
  for (const id before : g.operands[n.waits]) visit(before);
  for (const rows some : {n.inputs, n.captures}) {
    for (const id value : g.operands[some]) {
      if (g.producer(value).region == n.region) visit(g.values[value].producer);
    }
  }
}

/// Puts each group where its first member was, after all that any member waits for. The rest keep their order.
constexpr void bring_groups_together(plan& p) {
  struct visit {
    id node = none;
    bool ready = false;
  };
  table<bool> seen(p.nodes.size, false);
  table<visit> pending;
  for (int filled = 0; const id start : ids{p.order}) {
    for (pending.push({start}); pending.size > 0;) {
      const auto [current, ready] = pending.pop();
      if (!ready && seen[current]) continue;
      if (!ready) pending.push({current, true});
      for (const id member : with_its_group(p, current)) {
        seen[member] = true;
        if (ready) p.order[filled++] = member;
        if (!ready) each_before(p, p.nodes[member], [&](id before) { pending.push({before}); });
      }
    }
  }
}

/// The most bytes that a region's own values hold at once, of those that are `counted`.
constexpr index peak_of_region(const plan& p, id r, const liveness& live, table<bool>& counted) {
  index peak = 0;
  index held = 0;
  index spent = 0;  // and free once the group has ended
  const auto let_go = [&](rows slots) {
    for (int slot = slots.first; slot < slots.first + slots.count; ++slot) {
      const id root = live.roots[p.operands[slot]];
      if (live.uses[slot] != use::shared && p.producer(root).region == r && std::exchange(counted[root], false))
        spent += p.type(root).bytes();
    }
  };
  for (id group = none; const id current : p.order[p.regions[r].nodes]) {
    const node& n = p.nodes[current];
    if (n.group == none || n.group != group) held -= std::exchange(spent, 0);
    group = n.group;
    for (id value = n.outputs.first; n.op != opcode::view && value < n.outputs.first + n.outputs.count; ++value)
      held += counted[value] ? p.type(value).bytes() : 0;
    peak = std::max(peak, held);
    let_go(n.inputs);
    let_go(n.captures);
  }
  return peak;
}

/// The largest of those, leaving the run's arguments aside.
constexpr index peak_bytes(const plan& p) {
  const liveness live{p};
  table<bool> counted(p.values.size, true);
  for (const id value : p.inputs) counted[value] = false;
  for (const id value : p.operands[p.nodes[p.regions[run_region].exit].inputs]) counted[live.roots[value]] = false;
  index peak = 0;
  for (id r = run_region; r < p.regions.size; ++r) peak = std::max(peak, peak_of_region(p, r, live, counted));
  return peak;
}

/// Has each buffer that a member's step uses last through all the steps of its group.
constexpr void stretch_over_groups(plan& p) {
  table<rows> spans(p.groups.size, {});
  const auto group_of = [&](int number) {
    return number < 0 || number >= p.steps.size ? none : p.nodes[p.steps[number].node].group;
  };
  for (int number = 0; number < p.steps.size; ++number) {
    if (const id group = group_of(number); group != none && spans[group].count++ == 0) spans[group].first = number;
  }
  for (buffer& b : p.buffers) {
    if (const id group = group_of(b.first); group != none) b.first = spans[group].first;
    if (const id group = group_of(b.last); group != none) b.last = spans[group].first + spans[group].count - 1;
  }
}

}  // namespace quiver::detail::inline QUIVER_ISA
