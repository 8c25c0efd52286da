#pragma once

#include <algorithm>
#include <array>
#include <type_traits>

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/kernels/conv_geometry.hpp>
#include <quiver/kernels/pack.hpp>
#include <quiver/kernels/short_packets.hpp>

// Weights that are rounded to 16 bits as they are packed. `Weight` is `float16`, `bfloat16` or `simd::duo`.

namespace quiver::detail::inline QUIVER_ISA::kernels {

/// How many steps of depth one `Weight` holds.
template <class Weight>
inline constexpr index depth_in = std::is_same_v<Weight, simd::duo> ? 2 : 1;

/// Rounds `depth` rows of a panel, which is `width` wide, and returns the end of what it wrote.
template <class Weight>
QUIVER_INLINE Weight* round_panel(const float* from, index depth, index width, Weight* to) {
  for (index k = 0; k < depth; k += depth_in<Weight>, to += width) {
    for (index n = 0; n < width; n += simd::lanes<float>) {
      const simd::packet<float> first = simd::load(from + (k * width) + n);
      if constexpr (depth_in<Weight> == 1) {
        simd::store_rounded(to + n, first, simd::whole<float>{});
      } else {
        const simd::packet<float> second = simd::load(from + ((k + 1) * width) + n);
        simd::store(to + n, simd::to_bfloat16_lanes(first) | (simd::to_bfloat16_lanes(second) << 16U));
      }
    }
  }
  return to;
}

/// `pack`, in `large_layout<float>`. For `simd::duo` the depth is even, and the packed matrix half as deep.
template <class Weight>
void pack_rounded(const float* b, index depth, index columns, index depth_stride, index column_stride, Weight* packed) {
  constexpr packing layout = large_layout<float>;
  constexpr index most_depth = 64;
  alignas(line_bytes) std::array<float, packed_size(most_depth, layout.width, sizeof(float))> piece;
  for (index first = 0; first < columns; first += layout.width) {
    const index used = std::min(layout.width, columns - first);
    for (index k = 0; k < depth; k += most_depth) {
      const index some = std::min(most_depth, depth - k);
      pack(layout, b + (k * depth_stride) + (first * column_stride), some, used, depth_stride, column_stride,
           piece.data());
      packed = round_panel(piece.data(), some, round_up(used, simd::lanes<float>), packed);
    }
  }
}

/// `pack_conv` likewise, for a convolution that is not depthwise.
template <class Weight>
void pack_conv_rounded(const conv_geometry& g, const float* weights, Weight* packed) {
  const index columns = g.features / g.groups;
  for (index i = 0; i < g.groups; ++i) {
    pack_rounded(weights + (i * columns), g.depth(), columns, g.features, 1,
                 packed + (i * packed_size(g.depth() / depth_in<Weight>, columns, sizeof(Weight))));
  }
}

}  // namespace quiver::detail::inline QUIVER_ISA::kernels
