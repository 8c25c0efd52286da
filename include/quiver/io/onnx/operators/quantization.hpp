#pragma once

#include <array>

#include <quiver/io/onnx/operators/convolution.hpp>

// Quantised tensors.

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

/// A scale or a zero point, for all of `x`, for each position on an axis, or for each block of that axis.
inline term spread_over(const expansion& e, term x, int k) {
  const term given = input(e, k);
  const index block = integer(e, "block_size");
  if (block == 0 && shape_of(given).size() == 1) return reshaped(given, {});
  const int axis = axis_attribute(e, 1);
  const index extent = shape_of(x)[axis];
  if (block == 0) return require_shape(e, k, {extent}) ? along(given, axis, rank_of(x)) : given;
  if (!require(e.b, block > 0 && block <= largest_count, "the block size is out of range")) return given;
  require_shape(e, k, spliced(e.b, shape_of(x), axis, axis + 1, {divide_up(extent, block)}));
  return gathered(given, counting(e.b, extent) / block, axis);
}

/// The nearest whole number of steps from a zero point, in its dtype. It saturates.
inline term quantized(term steps, term zero) {
  require(steps.b, is_integer(dtype_in(zero)), "the result must be of integers");
  return as(steps.with(scalar_op::round) + as(zero, dtype_in(steps)), dtype_in(zero));
}

inline void quantize(expansion& e) {
  const dtype precision =
      dtype_attribute(e, "precision", is_floating(e.type(1).dtype) ? e.type(1).dtype : dtype::float32);
  const term x = as(input(e, 0), precision);
  const dtype type = dtype_attribute(e, "output_dtype", e.has(2) ? e.type(2).dtype : dtype::uint8);
  const term zero = e.has(2) ? spread_over(e, x, 2) : term{e.b, e.b.scalar(type, 0)};
  require(e.b, dtype_in(zero) == type, "the zero point must be of the output_dtype");
  e.give(quantized(x / as(spread_over(e, x, 1), precision), zero));
}

inline void dequantize(expansion& e) {
  const dtype type = dtype_attribute(e, "output_dtype", e.type(1).dtype);
  const term x = as(input(e, 0), type);
  e.give((e.has(2) ? x - as(spread_over(e, x, 2), type) : x) * as(spread_over(e, x, 1), type));
}

inline void quantize_dynamically(expansion& e) {
  const term x = input(e, 0);
  const auto extreme = [&](reduction kind) { return folded(x, kind, axes_from(0, rank_of(x)), reduced::dropped); };
  const term least = at_most(extreme(reduction::minimum), 0.0);
  const term spread = at_least(extreme(reduction::maximum), 0.0) - least;
  const term scale = choose(equal(spread, 0.0), x.number(1), spread / 255.0);
  const term zero = as((-least / scale).with(scalar_op::round), dtype::uint8);
  e.give(quantized(x / scale, zero));
  e.give(scale, 1);
  e.give(zero, 2);
}

/// A scale or a zero point of input `of`. A list runs along that input's axis `from_end`.
inline term beside(const expansion& e, int k, int of, int from_end) {
  const term given = input(e, k);
  const term shaped = shape_of(given).size() == 1 ? reshaped(given, {})
                      : rank_of(given) == 1       ? along(given, 0, from_end)
                                                  : given;
  return fitted(shaped, input(e, of));
}

/// Input `k`, with its zero point.
inline offset_integers with_zero(const expansion& e, int k, int zero, int from_end) {
  require(e.b, is_integer(e.type(k).dtype), "needs integers");
  return {input(e, k), e.has(zero) ? beside(e, zero, k, from_end) : input(e, k).number(0)};
}

inline term integer_convolution(const expansion& e, int x_zero, int w, int w_zero, id bias) {
  return integer_convolution(e, with_zero(e, 0, x_zero, 1), with_zero(e, w, w_zero, e.type(w).shape.rank), bias);
}

/// Sums of products, in the steps of the result of a `QLinear` operator.
inline term requantized(const expansion& e, term sums, term left_scale, term right_scale) {
  const term gain = left_scale * right_scale / input(e, 6);
  return fitted(quantized(as(sums, dtype_in(gain)) * gain, input(e, 7)), sums);
}

inline void quantized_product(expansion& e) {
  e.give(requantized(e, integer_product(e, with_zero(e, 0, 2, 2), with_zero(e, 3, 5, 1)), beside(e, 1, 0, 2),
                     beside(e, 4, 3, 1)));
}

inline void quantized_convolution(expansion& e) {
  const term sums = integer_convolution(e, 2, 3, 5, input_or_none(e, 8));
  e.give(requantized(e, sums, reshaped(input(e, 1), {}), along(input(e, 4), 1, rank_of(sums))));
}

inline constexpr std::string_view narrow_groups =
    "exact, but on floats and not bytes, for 3-D, groups of channels not in fours, or groups whose weights have zero "
    "points";
inline constexpr std::string_view batched_weights =
    "exact, but on floats and not bytes, for a batch of weights or a zero point for each row";

inline constexpr auto quantizing_operators = std::to_array<entry>({
    {"ConvInteger",
     {"ttTT", [](expansion& e) { e.give(integer_convolution(e, 2, 1, 3, none)); }, convolution_attributes},
     narrow_groups},
    {"DequantizeLinear", {"ttT", dequantize, "axis:i block_size:i output_dtype:i"}},
    {"DynamicQuantizeLinear", {"t", quantize_dynamically}},
    {"MatMulInteger",
     {"ttTT", [](expansion& e) { e.give(integer_product(e, with_zero(e, 0, 2, 2), with_zero(e, 1, 3, 1))); }},
     batched_weights},
    {"QLinearConv", {"ttttttttT", quantized_convolution, convolution_attributes}, narrow_groups},
    {"QLinearMatMul", {"tttttttt", quantized_product}, batched_weights},
    {"QuantizeLinear", {"ttT", quantize, "axis:i block_size:i output_dtype:i precision:i saturate:i"}},
});

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
