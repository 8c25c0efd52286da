#pragma once

#include <algorithm>
#include <cstddef>

#include <fmt/format.h>

#include <quiver/ops/winograd.hpp>
#include <quiver/plan/precision.hpp>
#include <quiver/runtime/engine.hpp>

// Tells the user, node by node, what plan/reduce_precision.hpp will do once those nodes are fused.

namespace quiver::detail::inline QUIVER_ISA::rt {

inline bool touches_floats(const graph& g, const node& n) {
  const auto is_float = [&](id value) { return g.type(value).tensor.dtype == dtype::float32; };
  return is_float(n.outputs.first) || std::ranges::any_of(g.operands[n.inputs], is_float);
}

/// Why a product's weights are not rounded, or null.
inline const char* why_unrounded_weights(const graph& g, const node& n, bool on_host) {
  if (g.producer(g.input(n, 1)).region != model_region) return "its right operand is computed in each run";
  if (!on_host) return nullptr;
  const ops::conv_geometry sizes = ops::geometry_of_product(g, n);
  if (has_few_columns(sizes)) return "its weights have too few columns";
  return ops::winograd_side(sizes) > most_rounded_side ? "Winograd's algorithm would magnify the rounding" : nullptr;
}

/// Why any other node's result is not, or null.
inline const char* why_unrounded_result(const graph& g, const node& n, bool is_needed_whole) {
  if (n.op == opcode::reduce || has_sensitive_step(g, n)) return "it is sensitive to rounding";
  return is_needed_whole || !passes_errors_on(g, n) ? "its result is needed in fp32" : nullptr;
}

/// Adds to a record's places the precision of each node, and the reason if that is more than was asked for.
inline void record_precisions(subgraph_record& record) {
  const graph& g = record.placed;
  table<bool> needed_whole(g.values.size, false);
  for (int position = g.order.size - 1; position >= 0; --position) {
    const node& n = g.nodes[g.order[position]];
    node_place& place = record.places[static_cast<std::size_t>(g.order[position])];
    if (format_of(n) != dtype::float32 && n.op > opcode::call && touches_floats(g, n)) {
      const char* const kept = is_product(n) ? why_unrounded_weights(g, n, place.number == 0)
                                             : why_unrounded_result(g, n, needed_whole[n.outputs.first]);
      if (kept == nullptr) place.stored = n.placed.precision;
      if (kept != nullptr) place.reason += fmt::format("; not in {}: {}", name_of(n.placed.precision), kept);
    }
    if (place.stored != precision::fp32) continue;
    for (const id value : g.operands[n.inputs]) needed_whole[value] = true;
  }
}

}  // namespace quiver::detail::inline QUIVER_ISA::rt
