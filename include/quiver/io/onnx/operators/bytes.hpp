#pragma once

#include <algorithm>
#include <optional>

#include <quiver/io/onnx/operators/tensors.hpp>
#include <quiver/ops/byte_conv.hpp>

// Exact products of integers that have zero points, on the kernel for bytes wherever that takes them.

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

/// Integers, and the one among them that stands for 0, which broadcasts to them.
struct offset_integers {
  term steps;
  term zero;

  [[nodiscard]] term centred(dtype type) const { return as(steps, type) - as(zero, type); }

  [[nodiscard]] bool are_bytes() const {
    return (dtype_in(steps) == dtype::uint8 || dtype_in(steps) == dtype::int8) && dtype_in(zero) == dtype_in(steps) &&
           shape_of(steps).size() > 0;
  }

  /// Bytes, as `uint8` or `int8`, with the same differences from their zero point.
  [[nodiscard]] offset_integers with_type(dtype type) const {
    if (dtype_in(steps) == type) return *this;
    const term top_bit = like(as(steps, type), type == dtype::uint8 ? 128.0 : -128.0);
    return {as(steps, type).with(scalar_op::bit_xor, top_bit), as(zero, type).with(scalar_op::bit_xor, top_bit)};
  }

  /// A type whose sums of `depth` products of such differences are exact.
  [[nodiscard]] dtype exact_for(const offset_integers& other, index depth) const {
    if (!are_bytes() || !other.are_bytes()) return dtype::int32;
    return depth <= 256 ? dtype::float32 : dtype::float64;
  }
};

/// Whether `part`, which broadcasts to `whole`, varies along no axis but this one.
inline bool varies_only_along(term part, term whole, int axis) {
  return rank_of(part) <= rank_of(whole) && ops::widened(shape_of(part), rank_of(whole))[axis] == shape_of(part).size();
}

/// Static graphs, for which code is generated, have none.
inline bool has_byte_kernel(const expansion& e) { return e.notes == nullptr; }

/// Whether the kernel for bytes takes these, if the features are on this axis of `w`.
inline bool fit_byte_kernel(const offset_integers& x, const offset_integers& w, int axis) {
  return x.are_bytes() && w.are_bytes() && shape_of(x.zero).size() == 1 && varies_only_along(w.zero, w.steps, axis);
}

/// The zero points of weights, as int32 and in a list, unless they are known to be 0.
inline std::optional<term> weights_offset(const expansion& e, const offset_integers& w) {
  const integers known = rt::elements_as<index>(e.constant_elements(w.zero));
  if (!known.empty() && std::ranges::all_of(known, [](index one) { return one == 0; })) return std::nullopt;
  return as(flattened(w.zero), dtype::int32);
}

/// NumPy's `matmul` of the differences, in int32.
inline term integer_product(const expansion& e, const offset_integers& x, const offset_integers& w) {
  if (e.b.g.failed()) return x.steps;
  if (!has_byte_kernel(e) || rank_of(x.steps) == 0 || rank_of(w.steps) != 2 || !fit_byte_kernel(x, w, 1)) {
    const dtype type = x.exact_for(w, shape_of(x.steps)[std::max(rank_of(x.steps) - 1, 0)]);
    return as(product(x.centred(type), w.centred(type)), dtype::int32);
  }
  const offset_integers left = x.with_type(dtype::uint8);
  const offset_integers right = w.with_type(dtype::int8);
  const auto times = [&](term weights) {
    return term{e.b, ops::byte_product(e.b, left.steps, weights, reshaped(left.zero, {}))};
  };
  const std::optional<term> offset = weights_offset(e, right);
  if (!offset) return times(right.steps);
  return times(right.steps) - (times(expanded(right.steps.number(1), {shape_of(w.steps)[0], 1})) * *offset);
}

/// Floats that are bytes, less a zero point, times a scale.
struct dequantized {
  offset_integers bytes;
  term scale;

  /// What `DequantizeLinear` made `x` from, if it did.
  static std::optional<dequantized> behind(term x) {
    const graph& g = x.b.g;
    const auto argument = [&](id value, scalar_op op, int k) {
      if (value == none || g.producer(value).op != opcode::map) return none;
      const node& n = g.producer(value);
      return g.instructions[n.program.first + n.inputs.count].op == op ? g.input(n, k) : none;
    };
    const id centred = argument(x, scalar_op::multiply, 0);
    const id offset = argument(centred, scalar_op::subtract, 1);
    const id steps = argument(offset == none ? centred : argument(centred, scalar_op::subtract, 0), scalar_op::cast, 0);
    if (steps == none || dtype_in(x) != dtype::float32 || x.b.type(steps).shape != shape_of(x)) return std::nullopt;
    const id zero = offset == none ? x.b.scalar(x.b.dtype_of_value(steps), 0) : argument(offset, scalar_op::cast, 0);
    if (zero == none) return std::nullopt;
    return dequantized{{{x.b, steps}, {x.b, zero}}, {x.b, argument(x, scalar_op::multiply, 1)}};
  }
};

/// The operands of a product of floats that can be one of bytes, and what each feature's sums are then scaled by.
struct byte_operands {
  offset_integers x;
  offset_integers w;
  term gain;

  /// The features are on this axis of `w`.
  static std::optional<byte_operands> behind(term x, term w, int axis) {
    constexpr index deepest = 1 << 15;  // beyond which the sums might not fit
    const std::optional<dequantized> left = dequantized::behind(x);
    const std::optional<dequantized> right = dequantized::behind(w);
    if (!left || !right || !fit_byte_kernel(left->bytes, right->bytes, axis) || shape_of(left->scale).size() != 1 ||
        !varies_only_along(right->scale, w, axis) || shape_of(w).size() / shape_of(w)[axis] > deepest)
      return std::nullopt;
    return byte_operands{left->bytes, right->bytes, reshaped(left->scale, {}) * flattened(right->scale)};
  }
};

/// `x` times `w`, or times its transpose, if both were dequantised.
inline std::optional<term> product_of_bytes(const expansion& e, term x, term w, bool transposes) {
  if (!has_byte_kernel(e) || rank_of(x) == 0 || rank_of(w) != 2) return std::nullopt;
  const std::optional<byte_operands> found = byte_operands::behind(x, w, transposes ? 0 : 1);
  if (!found) return std::nullopt;
  const offset_integers right{transposes ? moved(found->w.steps, 0, 1) : found->w.steps, flattened(found->w.zero)};
  return as(integer_product(e, found->x, right), dtype::float32) * found->gain;
}

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
