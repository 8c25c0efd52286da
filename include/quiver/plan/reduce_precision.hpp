#pragma once

#include <algorithm>
#include <cstdint>

#include <quiver/core/dtype.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/ir/graph.hpp>
#include <quiver/ops/conv.hpp>
#include <quiver/ops/copies.hpp>
#include <quiver/plan/precision.hpp>
#include <quiver/plan/schedule.hpp>

// The pass that stores floats in 16 bits. It changes the types of values, and leaves expressions saying `float32`.
//
// A product's weights are rounded once. An activation is rounded only if all that is computed from it passes through
// such a product before it meets a sensitive node or leaves its region. So masks and residual streams keep their bits.

namespace quiver::detail::inline QUIVER_ISA {

/// What a target's kernels do with 16-bit floats. On every target, a map converts them and a product takes such
/// weights.
struct precision_support {
  bool converts = false;       ///< every kernel widens what it loads, and rounds what it stores
  bool moves = false;          ///< failing that, a movement can leave them as they are
  bool fp16_products = false;  ///< a product with weights of this type needs its left operand in it too
  bool bf16_products = false;
};

class precision_reducer {
 public:
  constexpr precision_reducer(graph& g, const precision_support& target)
      : g_(g), target_(target), wishes_(g.values.size, {}), casts_(g.values.size, none) {}

  constexpr void run() {
    for (int position = g_.order.size - 1; position >= 0; --position) note_operands(g_.nodes[g_.order[position]]);
    for (const id current : g_.order) {
      if (const rounding plan = rounding_of(g_.nodes[current]); plan != rounding::neither)
        round_operands(current, plan);
      round_result(current);
    }
    schedule(g_);
  }

 private:
  /// Which operands of a product.
  enum class rounding : std::uint8_t { neither, weights, both };

  /// What all the readers of a value agree on.
  struct wish {
    bool read = false;
    dtype bears = dtype::float32;  ///< the format whose rounding does no harm
    bool readable = true;          ///< their kernels can take that, and it is more than one number
  };

  [[nodiscard]] constexpr bool is_ill_conditioned(const node& n) const {
    constexpr index most_points = (most_rounded_side + 2) * (most_rounded_side + 2);
    return g_.producer(g_.input(n, 0)).op == opcode::to_winograd && g_.input_type(n, 0).shape[0] > most_points;
  }

  [[nodiscard]] constexpr rounding rounding_of(const node& n) const {
    if (!is_product(n) || format_of(n) == dtype::float32 || g_.output_type(n).dtype != dtype::float32)
      return rounding::neither;
    const node& weights = g_.producer(g_.input(n, 1));
    const ops::conv_geometry sizes = ops::geometry_of_product(g_, n);
    if (weights.region != model_region || sizes.depth() == 0 || is_ill_conditioned(n)) return rounding::neither;
    const bool both = format_of(n) == dtype::float16 ? target_.fp16_products : target_.bf16_products;
    if (weights.op != opcode::pack && weights.op != opcode::pack_conv) return both ? rounding::both : rounding::weights;
    if (has_few_columns(sizes)) return rounding::neither;
    return both && sizes.channels / sizes.groups % 2 == 0 ? rounding::both : rounding::weights;
  }

  /// Whether a node's result has the type of its operands, whatever that is.
  [[nodiscard]] constexpr bool keeps_type(const node& n) const {
    return n.op == opcode::view || (ops::is_movement(n.op) && target_.moves && !target_.converts);
  }

  [[nodiscard]] constexpr bool converts(const node& n) const { return target_.converts || n.op == opcode::map; }

  /// The format that a node's result bears, and so its operands too.
  [[nodiscard]] constexpr dtype passed_on(const node& n) const {
    if (!passes_errors_on(g_, n) || n.unrounded || g_.output_type(n).dtype != dtype::float32) return dtype::float32;
    const dtype format = wishes_[n.outputs.first].bears;
    return n.op == opcode::view || format == format_of(n) ? format : dtype::float32;
  }

  constexpr void note_operands(const node& n) {
    const rounding plan = rounding_of(n);
    const dtype onward = passed_on(n);
    const bool reads = keeps_type(n) ? wishes_[n.outputs.first].readable : converts(n);
    for (int k = 0; k < n.inputs.count; ++k) {
      const bool is_factor = is_product(n) && k < 2;
      const dtype format = !is_factor ? onward : plan == rounding::neither ? dtype::float32 : format_of(n);
      const bool can_read = reads || (is_factor && plan == rounding::both);
      wish& all = wishes_[g_.input(n, k)];
      all.bears = !all.read || all.bears == format ? format : dtype::float32;
      all.readable = all.readable && can_read && g_.input_type(n, k).shape.size() > 1;
      all.read = true;
    }
  }

  constexpr void round_operands(id current, rounding plan) {
    const node n = g_.nodes[current];
    const opcode maker = g_.producer(g_.input(n, 1)).op;
    const bool packed = maker == opcode::pack || maker == opcode::pack_conv;
    replace_input(current, 1, packed ? packed_anew(n, plan) : cast_for(n, g_.input(n, 1), format_of(n)));
    if (plan == rounding::both) replace_input(current, 0, cast_for(n, g_.input(n, 0), format_of(n)));
  }

  /// A product's packed weights, rounded. For `both`, each two steps of depth share a `uint32`.
  constexpr id packed_anew(const node& n, rounding plan) {
    node packing = g_.producer(g_.input(n, 1));
    const ops::conv_geometry sizes = ops::geometry_of_product(g_, n);
    tensor_type type = g_.output_type(packing);
    type.dtype = plan == rounding::both ? dtype::uint32 : format_of(n);
    type.shape[type.shape.rank - 1] =
        sizes.groups * kernels::packed_size(sizes.depth() / (plan == rounding::both ? 2 : 1),
                                            sizes.features / sizes.groups, size_of(type.dtype));
    id& known = casts_[g_.input(n, 1)];
    if (known != none && g_.type(known) == type) return known;
    if (packing.op == opcode::pack) {  // one layout serves any number of rows
      packing.attributes = g_.attributes.append(g_.attributes[packing.attributes]);
      g_.attributes[packing.attributes.first] = kernels::large_height;
    }
    return known = g_.add(packing, {g_.input(packing, 0)}, {type});
  }

  /// A value in a format, for `reader`. A constant's cast is folded.
  constexpr id cast_for(const node& reader, id value, dtype format) {
    const tensor_type type{format, g_.type(value).tensor.shape};
    if (g_.type(value).tensor == type) return value;
    const id region = g_.producer(value).region == model_region ? model_region : reader.region;
    if (const id known = casts_[value]; known != none && g_.producer(known).region == region && g_.type(known) == type)
      return known;
    node cast{.op = opcode::map, .region = region, .traits = {.cost = type.shape.size()}, .placed = reader.placed};
    cast.program = g_.instructions.append({{scalar_op::operand, dtype::float32}, {scalar_op::cast, format}});
    cast.name = reader.name;
    cast.label = reader.label;
    cast.where = reader.where;
    return casts_[value] = g_.add(cast, {value}, {type});
  }

  /// Nodes may share their rows of operands.
  constexpr void replace_input(id current, int k, id value) {
    rows& inputs = g_.nodes[current].inputs;
    inputs = g_.operands.append(g_.operands[inputs]);
    g_.operands[inputs.first + k] = value;
  }

  constexpr void round_result(id current) {
    const node n = g_.nodes[current];
    const dtype format = passed_on(n);
    if (format == dtype::float32 || !wishes_[n.outputs.first].readable) return;
    if (keeps_type(n)) {
      const auto is_rounded = [&](id value) { return g_.type(value).tensor.dtype == format; };
      if (std::ranges::none_of(g_.operands[n.inputs], is_rounded)) return;
      for (int k = 0; k < n.inputs.count; ++k) replace_input(current, k, cast_for(n, g_.input(n, k), format));
    } else if (is_product(n) && !is_short_float(g_.input_type(n, target_.converts ? 1 : 0).dtype)) {
      return;
    } else if (!converts(n)) {
      // A product's epilogue rounds the sums, which it keeps in scratch. A batched one has no epilogue.
      if (!is_product(n) || g_.input_type(n, 1).shape.rank > 1) return;
      g_.nodes[current].traits.scratch = g_.output_type(n).bytes();
    }
    g_.values[n.outputs.first].type.tensor.dtype = format;
  }

  graph& g_;  // NOLINT(*-ref-data-members)
  precision_support target_;
  table<wish> wishes_;  ///< for each value
  ids casts_;           ///< for each value: its latest cast, or rounded packing
};

/// Stores weights and activations in 16 bits, where a fused graph's nodes ask for that and the target's kernels allow
/// it.
constexpr void reduce_precision(graph& g, const precision_support& target) {
  const auto asks = [&](id n) { return is_product(g.nodes[n]) && format_of(g.nodes[n]) != dtype::float32; };
  if (!g.failed() && std::ranges::any_of(g.order, asks)) precision_reducer{g, target}.run();
}

}  // namespace quiver::detail::inline QUIVER_ISA
