#pragma once

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/ir/graph.hpp>
#include <quiver/plan/liveness.hpp>
#include <quiver/plan/plan.hpp>

// A node may ask for the tensors among its inputs, or among its outputs, in one block. Each is still a buffer of its
// own, so that their writers need not wait for each other.

namespace quiver::detail::inline QUIVER_ISA {

constexpr ids input_tensors(const graph& g, const node& n) {
  ids found;
  for (const id value : g.operands[n.inputs]) {
    if (g.type(value).is_tensor()) found.push(value);
  }
  return found;
}

constexpr ids output_tensors(const graph& g, const node& n) {
  ids found;
  for (id value = n.outputs.first; value < n.outputs.first + n.outputs.count; ++value) {
    if (g.type(value).is_tensor()) found.push(value);
  }
  return found;
}

/// A position in the block of a node's inputs.
struct seat {
  id node = none;
  int position = 0;
};

/// For each value, the seat that it should be made in, to spare a copy: the first that is asked for. Empty if no node
/// asks.
constexpr table<seat> find_seats(const graph& g, const liveness& live) {
  table<seat> seats;
  for (const id current : g.order) {
    if (!g.nodes.data[current].traits.contiguous_inputs) continue;
    if (seats.size == 0) seats = table<seat>(g.values.size, {});
    const ids members = input_tensors(g, g.nodes[current]);
    for (int position = 0; members.size > 1 && position < members.size; ++position) {
      id made = live.roots[members[position]];
      if (const node& maker = g.producer(made); maker.op == opcode::loop)
        made = g.input(maker, made - maker.outputs.first);
      const bool whole = g.type(made).bytes() == g.type(members[position]).bytes();
      if (whole && seats[made].node == none) seats[made] = {current, position};
    }
  }
  return seats;
}

/// Whether each value starts where the one before it ends, but for its alignment.
constexpr bool lie_in_a_row(const plan& p, list<id> values, const table<endpoint>& homes) {
  id memory = none;
  index end = 0;
  for (const id value : values) {
    const buffer& b = p.buffers[homes[value].buffer];
    const id whole = b.block == none ? homes[value].buffer : b.block;
    const index start = b.inset + homes[value].offset;
    if (memory != none && (whole != memory || start != round_up(end, p.type(value).alignment()))) return false;
    memory = whole;
    end = start + p.type(value).bytes();
  }
  return true;
}

}  // namespace quiver::detail::inline QUIVER_ISA
