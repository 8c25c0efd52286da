#pragma once

#include <quiver/core/platform.hpp>
#include <quiver/ops/copies.hpp>
#include <quiver/plan/stack.hpp>
#include <quiver/plan/widen.hpp>

// The forms of parallel fusion that change the CPU's nodes. It follows element-wise fusion, so a member may be a chain.

namespace quiver::detail::inline QUIVER_ISA {

/// Whether a node's tensors could be parts of larger ones.
constexpr bool can_be_part(const plan& p, const node& n) {
  const auto movable = [&](id value) {
    const tensor_type& type = p.type(value).tensor;
    return ((p.tuned.movable >> static_cast<unsigned>(type.dtype)) & 1U) != 0 && !is_short_float(type.dtype) &&
           type.shape.rank < max_rank && !type.shape.bounded() && type.shape.size() > 0;
  };
  bool can = is_function(p, n) && n.placed.precision <= precision::fp32 && movable(n.outputs.first);
  for (int k = 0; can && k < n.inputs.count; ++k) can = movable(p.input(n, k));
  return can && (n.op != opcode::matmul || (is_floating(p.output_type(n).dtype) && has_plain_weights(p, n)));
}

/// The maps, reductions and products that have another of their kind on their level.
constexpr ids with_neighbours(const plan& p, const ids& levels) {
  constexpr int kinds = 3;
  const auto slot_of = [&](id current) {
    const node& n = p.nodes.data[current];
    const int kind = n.op == opcode::map ? 0 : n.op == opcode::reduce ? 1 : n.op == opcode::matmul ? 2 : none;
    return kind == none || n.region < run_region ? none : (kinds * levels.data[current]) + kind;
  };
  ids counts(kinds * p.order.size, 0);
  bool any = false;
  for (const id current : p.order) {
    if (const int slot = slot_of(current); slot != none && counts.data[slot]++ > 0) any = true;
  }
  ids found;
  for (int position = 0; any && position < p.order.size; ++position) {
    const id current = p.order.data[position];
    const int slot = slot_of(current);
    const int least = slot % kinds == 2 ? 2 : tower_finder::least_members;
    if (slot != none && counts.data[slot] >= least && can_be_part(p, p.nodes[current])) found.push(current);
  }
  return found;
}

/// Returns whether the graph needs scheduling again.
constexpr bool fuse_on_cpu(plan& p) {
  constexpr double most_bytes_to_stack = 16 << 10;  // a larger node fills its vectors, and hides its launch
  if (!p.tuned.parallel_fusion || p.mode.offloaded) return false;
  int primitives = 0;
  for (int position = 0; position < p.order.size && primitives < 2; ++position)
    primitives += p.nodes.data[p.order.data[position]].op >= opcode::map ? 1 : 0;
  if (primitives < 2) return false;
  const ids levels = levels_of(p);
  const ids candidates = with_neighbours(p, levels);
  if (candidates.size < 2) return false;

  p.nodes.own();
  trial_rewrite r{p};
  ids small;
  for (const id n : candidates) {
    if (r.work_of(n).bytes <= most_bytes_to_stack) small.push(n);
  }
  if (small.size >= tower_finder::least_members) stacker{r, small, levels}.run();
  widener{r}.run(candidates, levels);
  for (int position = 0; r.changed && position < r.g.order.size; ++position) {  // a join of the parts is the whole
    const node& n = r.g.nodes[r.g.order[position]];
    if (n.op != opcode::concat || !ops::appends(r.g, n)) continue;
    if (const home start = shared_home(r.g, r.g.operands[n.inputs]); start.root != none)
      r.become_view(r.g.order[position], start);
  }
  return r.changed;
}

}  // namespace quiver::detail::inline QUIVER_ISA
