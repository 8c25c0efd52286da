#pragma once

#include <algorithm>
#include <cmath>

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>

namespace quiver::detail::inline QUIVER_ISA::kernels {

/// By elimination with partial pivoting, which overwrites the matrix.
inline double determinant_of(double* matrix, index side) {
  const auto row = [&](index i) { return matrix + (i * side); };
  double result = 1;
  for (index k = 0; k < side && result != 0; ++k) {
    index pivot = k;
    for (index i = k + 1; i < side; ++i) pivot = std::abs(row(i)[k]) > std::abs(row(pivot)[k]) ? i : pivot;
    if (pivot != k) std::swap_ranges(row(k), row(k + 1), row(pivot));
    result *= pivot == k ? row(k)[k] : -row(k)[k];
    for (index i = k + 1; i < side; ++i) {
      const double factor = row(i)[k] / row(k)[k];
      for (index j = k; j < side; ++j) row(i)[j] -= factor * row(k)[j];
    }
  }
  return result;
}

/// Those of `count` matrices. `scratch` has room for one.
inline void determinants(const double* x, double* y, double* scratch, index count, index side) {
  for (index i = 0; i < count; ++i) {
    std::copy_n(x + (i * side * side), side * side, scratch);
    y[i] = determinant_of(scratch, side);
  }
}

}  // namespace quiver::detail::inline QUIVER_ISA::kernels
