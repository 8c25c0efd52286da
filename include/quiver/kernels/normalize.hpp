#pragma once

#include <cmath>
#include <cstdint>

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/kernels/reduce.hpp>
#include <quiver/kernels/simd.hpp>
#include <quiver/kernels/transcendental.hpp>

namespace quiver::detail::inline QUIVER_ISA::kernels {

enum class normalization : std::uint8_t {
  softmax,
  standard,          ///< to a mean of 0 and a variance of 1
  root_mean_square,  ///< the same, without taking the mean away
};

/// Normalises the rows in `work`, each while it is in the first-level cache, into a `destination` that is not `x`.
template <normalization Kind>
QUIVER_INLINE void normalize(const float* x, float epsilon, auto columns, const auto& to, auto work) {
  const auto count = static_cast<float>(index{columns});
  for (index row = work.begin; row < work.end; ++row) {
    const float* const from = x + (row * columns);
    float* const terms = to.data + (row * columns);
    float centre = 0;
    if constexpr (Kind == normalization::softmax) centre = fold_run<reduction::maximum>(from, columns);
    if constexpr (Kind == normalization::standard) centre = fold_run<reduction::sum>(from, columns) / count;

    simd::sweep<float>(columns, [&](index i, auto /*packets*/, auto lanes) QUIVER_INLINE_LAMBDA {
      const simd::packet<float> shifted = simd::load(from + i, lanes) - centre;
      simd::store(terms + i, Kind == normalization::softmax ? simd::exp(shifted) : shifted * shifted, lanes);
    });
    const float total = fold_run<reduction::sum>(terms, columns);
    const float gain = 1 / (Kind == normalization::softmax ? total : std::sqrt((total / count) + epsilon));

    simd::sweep<float>(columns, [&](index i, auto /*packets*/, auto lanes) QUIVER_INLINE_LAMBDA {
      simd::packet<float> y = simd::sealed<simd::packet<float>>(
          (Kind == normalization::softmax ? simd::load(terms + i, lanes) : simd::load(from + i, lanes) - centre) *
          gain);
      to.template put<1, 1>(&y, row, 1, i, lanes);
    });
  }
}

}  // namespace quiver::detail::inline QUIVER_ISA::kernels
