#pragma once

#include <quiver/core/platform.hpp>
#include <quiver/ir/graph.hpp>
#include <quiver/plan/merge.hpp>

namespace quiver::detail::inline QUIVER_ISA {

/// Moves a node that depends on weights and constants alone into the model's region, where it runs once.
constexpr void fold(const graph& g, node& n) {
  bool known = n.inputs.count > 0 || n.op == opcode::user;
  for (int i = 0; known && i < n.inputs.count; ++i) {
    known = g.nodes.data[g.values.data[g.operands.data[n.inputs.first + i]].producer].region == model_region;
  }
  if (!known || !is_function(g, n)) return;
  // Only the branch that is taken may fail, or run the user's code.
  if (n.region != run_region && (n.traits.fallible || n.op == opcode::user)) return;
  bool sized = true;
  for (int i = 0; i < n.outputs.count; ++i) sized = sized && !g.type(n.outputs.first + i).tensor.shape.bounded();
  if (sized) n.region = model_region;
}

constexpr void fold(graph& g) {
  for (const id current : g.order) fold(g, g.nodes.data[current]);
}

}  // namespace quiver::detail::inline QUIVER_ISA
