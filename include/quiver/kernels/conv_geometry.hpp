#pragma once

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/kernels/pack.hpp>

// The sizes of a convolution, and the layout of its weights.

namespace quiver::detail::inline QUIVER_ISA::kernels {

/// A convolution from [batch, height, width, channels] to [batch, out_height, out_width, features].
/// The window fits in the padded input, and `groups` divides both channels and features.
struct conv_geometry {
  index batch = 1;
  index height = 1;
  index width = 1;
  index channels = 1;
  index features = 1;
  index kernel_height = 1;
  index kernel_width = 1;
  index stride_y = 1;
  index stride_x = 1;
  index dilation_y = 1;
  index dilation_x = 1;
  index groups = 1;
  // Only large_product.hpp takes padding, and only for a window of at most `most_padded_taps` pixels.
  index pad_top = 0;
  index pad_left = 0;
  index pad_bottom = 0;
  index pad_right = 0;

  static constexpr index most_padded_taps = 64;

  /// A matrix product, as a line of pixels.
  static constexpr conv_geometry of_product(index rows, index depth, index columns) {
    return {.width = rows, .channels = depth, .features = columns};
  }

  [[nodiscard]] constexpr bool padded() const { return pad_top + pad_left + pad_bottom + pad_right > 0; }

  [[nodiscard]] constexpr index out_height() const {
    return ((pad_top + height + pad_bottom - ((kernel_height - 1) * dilation_y) - 1) / stride_y) + 1;
  }
  [[nodiscard]] constexpr index out_width() const {
    return ((pad_left + width + pad_right - ((kernel_width - 1) * dilation_x) - 1) / stride_x) + 1;
  }
  [[nodiscard]] constexpr index positions() const { return batch * out_height() * out_width(); }

  /// The elements from a window's corner to one of its pixels.
  [[nodiscard]] constexpr index offset(index y, index x) const {
    return ((y * dilation_y * width) + (x * dilation_x)) * channels;
  }

  /// The number of products in each output.
  [[nodiscard]] constexpr index depth() const { return kernel_height * kernel_width * (channels / groups); }

  /// Whether each feature depends on its own channel alone.
  [[nodiscard]] constexpr bool depthwise() const { return groups > 1 && channels == groups && features == groups; }

  /// How many pixels of the window, taken in order, lie together in memory as one group sees them.
  [[nodiscard]] constexpr index pixels_per_tap() const {
    if (groups > 1 || padded() || (dilation_x > 1 && kernel_width > 1)) return 1;
    return kernel_width == width && dilation_y == 1 ? kernel_height * kernel_width : kernel_width;
  }

  /// How many such runs the window has, and the start and the length of each, in elements.
  [[nodiscard]] constexpr index taps() const { return kernel_height * kernel_width / pixels_per_tap(); }
  [[nodiscard]] constexpr index tap_offset(index tap) const {
    return offset(tap * pixels_per_tap() / kernel_width, tap * pixels_per_tap() % kernel_width);
  }
  [[nodiscard]] constexpr index tap_depth() const { return pixels_per_tap() * (channels / groups); }
};

/// The elements that packed weights may take, on any instruction set.
constexpr index packed_size(const conv_geometry& g, index element_bytes) {
  if (g.depthwise()) return packed_size(g.depth(), g.features, element_bytes);
  return g.groups * packed_size(g.depth(), g.features / g.groups, element_bytes);
}

/// Whether it is left to large_product.hpp, even where the compiler knows it.
template <class T>
constexpr bool is_large(const conv_geometry& g) {
  return g.padded() || is_large<T>(g.positions(), g.depth(), g.features / g.groups);
}

/// The layout of one group's weights. Depthwise weights are one matrix, a row for each pixel of the window.
template <class T>
constexpr packing packing_for(const conv_geometry& g) {
  if (is_large<T>(g)) return large_layout<T>;
  if (g.depthwise()) return {.width = round_up(g.features, simd::lanes<T>)};
  return packing_for<T>(g.positions(), g.tap_depth(), g.features / g.groups);
}

/// Lays out row-major [kernel_height, kernel_width, channels / groups, features] weights for `conv`.
template <class T>
void pack_conv(const conv_geometry& g, const T* weights, T* packed, packing layout) {
  const index matrices = g.depthwise() ? 1 : g.groups;
  const index columns = g.features / matrices;
  for (index i = 0; i < matrices; ++i) {
    pack(layout, weights + (i * columns), g.depth(), columns, g.features, 1,
         packed + (i * packed_size(g.depth(), columns, sizeof(T))));
  }
}

template <class T>
void pack_conv(const conv_geometry& g, const T* weights, T* packed) {
  pack_conv(g, weights, packed, packing_for<T>(g));
}

}  // namespace quiver::detail::inline QUIVER_ISA::kernels
