#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include <quiver/core/error.hpp>
#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/core/result.hpp>
#include <quiver/core/shape.hpp>
#include <quiver/kernels/scalar.hpp>

namespace quiver {

/// As for ONNX's `RoiAlign`.
struct roi_options {
  std::int64_t samples = 0;  ///< along each axis of a bin, or 0 for about one to a pixel
  float scale = 1;           ///< from a box's coordinates to pixels
  bool half_pixel = true;
  bool takes_maximum = false;
};

}  // namespace quiver

namespace quiver::detail::inline QUIVER_ISA::kernels {

/// Pools regions of float32 images, by samples between their pixels. A region's size may decide their number.
struct region_pool : roi_options {
  shape image;
  shape pooled_shape;

  /// A region's bins along one axis.
  struct bins {
    float start, size;
    index samples;

    [[nodiscard]] float position(index bin, index sample) const {
      return start +
             (size * (static_cast<float>(bin) + ((static_cast<float>(sample) + 0.5F) / static_cast<float>(samples))));
    }
  };

  [[nodiscard]] bins bins_of(float start, float end, index count) const {
    const float length = (end - start) * scale;
    const float size = (half_pixel ? length : std::max(length, 1.0F)) / static_cast<float>(count);
    return {(start * scale) - (half_pixel ? 0.5F : 0), size,
            samples > 0 ? samples : std::max<index>(kernels::convert<index>(std::ceil(size)), 0)};
  }

  /// The four pixels around a point, each times its weight. Beyond a pixel outside the image, they are zeros.
  [[nodiscard]] std::array<float, 4> corners(const float* plane, float y, float x) const {
    const auto height = static_cast<float>(image[2]);
    const auto width = static_cast<float>(image[3]);
    if (!(y >= -1 && y <= height && x >= -1 && x <= width)) return {};
    y = std::clamp(y, 0.0F, height - 1);
    x = std::clamp(x, 0.0F, width - 1);
    const auto at = [&](index down, index across) {
      return plane[(std::min(static_cast<index>(y) + down, image[2] - 1) * image[3]) +
                   std::min(static_cast<index>(x) + across, image[3] - 1)];
    };
    const float low = y - std::floor(y);
    const float right = x - std::floor(x);
    return {(1 - low) * (1 - right) * at(0, 0), (1 - low) * right * at(0, 1), low * (1 - right) * at(1, 0),
            low * right * at(1, 1)};
  }

  [[nodiscard]] float pooled(const float* plane, const bins& down, const bins& across, index bin) const {
    const index count = down.samples * across.samples;
    float total = 0;
    for (index k = 0; k < count; ++k) {
      const auto [a, b, c, d] = corners(plane, down.position(bin / pooled_shape[3], k / across.samples),
                                        across.position(bin % pooled_shape[3], k % across.samples));
      total = takes_maximum ? std::max({k == 0 ? a : total, a, b, c, d}) : total + a + b + c + d;
    }
    return takes_maximum || count == 0 ? total : total / static_cast<float>(count);
  }

  /// Each region has four coordinates in `boxes`, and the number of its image, which is in range, in `images`.
  result<> operator()(const float* x, const float* boxes, const index* images, float* y) const {
    const index area = pooled_shape[2] * pooled_shape[3];
    for (index region = 0; region < pooled_shape[0]; ++region) {
      const float* const box = boxes + (4 * region);
      const bins down = bins_of(box[1], box[3], pooled_shape[2]);
      const bins across = bins_of(box[0], box[2], pooled_shape[3]);
      if (times(times(down.samples, across.samples), area) > (1 << 24))
        return error{errc::limit_exceeded, "a region needs more than 2^24 samples"};
      const index first = images[region] * image[1];
      for (index k = 0; k < image[1] * area; ++k)
        *y++ = pooled(x + ((first + (k / area)) * image[2] * image[3]), down, across, k % area);
    }
    return {};
  }
};

}  // namespace quiver::detail::inline QUIVER_ISA::kernels
