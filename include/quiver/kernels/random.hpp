#pragma once

#include <cstdint>
#include <random>

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>

namespace quiver::detail::inline QUIVER_ISA::kernels {

/// Numbers from 0 up to 1. Those of the first firing are NumPy's `RandomState(seed).random`.
inline void draw_uniformly(std::uint32_t seed, std::uint32_t firing, double* y, index count) {
  constexpr std::uint32_t stride = 0x9e3779b9;  // so that nodes with neighbouring seeds do not follow each other
  std::mt19937 bits{seed + (stride * firing)};
  for (index i = 0; i < count; ++i) {
    const std::uint64_t high = bits() >> 5U;
    y[i] = static_cast<double>((high << 26U) | (bits() >> 6U)) * 0x1p-53;
  }
}

}  // namespace quiver::detail::inline QUIVER_ISA::kernels
