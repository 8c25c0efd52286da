#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include <quiver/io/onnx/operators/tensors.hpp>

// float16 and bfloat16 are for storage. An operator gets them as float32, and its results are rounded to the types that
// ONNX gives them. The next operator takes such a result as it was before that, so the two still fuse.

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

/// `x`, or its 16-bit floats as float32.
inline term widened(term x) {
  if (!is_short_float(dtype_in(x))) return x;
  const node& maker = x.b.producer(x);
  const bool was_rounded = maker.op == opcode::map && x.b.g.input_type(maker, 0).dtype == dtype::float32;
  return was_rounded ? term{x.b, x.b.g.input(maker, 0)} : as(x, dtype::float32);
}

/// `as`, but a 16-bit float is rounded now and then held as float32, so that the next operator sees the rounding.
inline term converted(term x, dtype type) { return as(as(widened(x), type), computed_as(type)); }

/// These need the bits, or give a value whose type no plan knows, or read only a small part of a table.
inline bool takes_stored_types(std::string_view op) {
  constexpr auto names =
      std::to_array<std::string_view>({"BitCast", "CastLike", "Compress", "Gather", "SplitToSequence", "Unique"});
  return std::ranges::find(names, op) != names.end();
}

/// The input whose type ONNX gives to a floating output, if it is not the first floating one.
inline int typing_input(std::string_view op, int output) {
  if (op == "CastLike" || op == "DequantizeLinear" || op == "RMSNormalization") return 1;
  if (op == "OneHot" || (op == "Attention" && output == 2)) return 2;
  return (op == "BatchNormalization" || op == "LinearAttention") && output > 0 ? 3 : none;
}

/// The type of an output that was computed as float32.
inline dtype stored_result_type(const expansion& e, std::string_view op, int output) {
  if (op == "LayerNormalization" && output > 0) return stored_dtype_attribute(e, "stash_type");
  if (op == "MelWeightMatrix") return stored_dtype_attribute(e, "output_datatype");
  for (const std::string_view name : onnx_file::result_type_attributes) {
    if (flag(e, name)) return stored_dtype_attribute(e, name);
  }
  if (const int k = typing_input(op, output); k != none && e.has(k)) return e.type(k).dtype;
  for (int k = 0; k < e.inputs.size; ++k) {
    if (is_tensor(e, e[k]) && is_floating(e.type(k).dtype)) return e.type(k).dtype;
  }
  return dtype::float32;
}

/// Expands an operator that knows nothing of 16-bit floats.
inline void expand_widened(const entry& one, expansion& e) {
  const ids stored = e.inputs;
  for (id& value : e.inputs) {
    if (is_tensor(e, value) && !takes_stored_types(one.name)) value = widened({e.b, value});
  }
  one.rule.expand(e);
  e.inputs = stored;
  for (int k = 0; k < e.outputs.size && !e.b.g.failed(); ++k) {
    if (!is_tensor(e, e.outputs[k]) || e.b.dtype_of_value(e.outputs[k]) != dtype::float32) continue;
    if (const dtype type = stored_result_type(e, one.name, k); is_short_float(type))
      e.give(as({e.b, e.outputs[k]}, type), k);
  }
}

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
