#pragma once

#include <array>

#include <quiver/io/onnx/operators/products.hpp>
#include <quiver/io/onnx/operators/quantization.hpp>

// The operators beyond the standard that ONNX Runtime's quantiser writes for a convolutional network.

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

/// Input `k` as floats, by the scale and the zero point that follow it.
inline term restored(const expansion& e, int k) {
  return with_zero(e, k, k + 2, 1).centred(dtype::float32) * beside(e, k + 1, k, 1);
}

/// `y` in the first input's dtype, by the scale that is input `k` and the zero point that follows it.
inline term stored_like_input(const expansion& e, term y, int k) {
  return quantized(y / reshaped(input(e, k), {}), e.has(k + 1) ? reshaped(input(e, k + 1), {}) : input(e, 0).number(0));
}

template <scalar_op Op>
void quantized_step(expansion& e) {
  e.give(stored_like_input(e, restored(e, 0).with(Op, restored(e, 3)), 6));
}

inline void quantized_average(expansion& e) {
  if (!require_rank(e, 0, 3)) return;
  const int first = flag(e, "channels_last") ? 1 : 2;
  e.give(stored_like_input(e, averaged(restored(e, 0), axes_from(first, first + e.type(0).shape.rank - 2)), 3));
}

/// With no scale for the result, that is of floats.
inline void quantized_gemm(expansion& e) {
  if (!require_rank(e, 0, 2, 2) || !require_rank(e, 3, 2, 2)) return;
  const auto matrix = [&](int k, bool transposes) {
    const offset_integers given = with_zero(e, k, k + 2, transposes ? 2 : 1);
    return offset_integers{transposes ? moved(given.steps, 0, 1) : given.steps, flattened(given.zero)};
  };
  const term sums = integer_product(e, matrix(0, flag(e, "transA")), matrix(3, flag(e, "transB")));
  const term gain = scaled(reshaped(input(e, 1), {}) * flattened(input(e, 4)), number(e, "alpha", 1));
  const term y = as(e.has(6) ? sums + fitted(input(e, 6), sums) : sums, dtype::float32) * fitted(gain, sums);
  e.give(e.has(7) ? stored_like_input(e, y, 7) : y);
}

inline constexpr auto microsoft_operators = std::to_array<entry>({
    {"com.microsoft::QGemm", {"ttttttTTT", quantized_gemm, "alpha:f transA:i transB:i"}},
    {"com.microsoft::QLinearAdd", {"ttTttTtT", quantized_step<scalar_op::add>}},
    {"com.microsoft::QLinearGlobalAveragePool", {"ttttt", quantized_average, "channels_last:i"}},
    {"com.microsoft::QLinearMul", {"ttTttTtT", quantized_step<scalar_op::multiply>}},
});

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
