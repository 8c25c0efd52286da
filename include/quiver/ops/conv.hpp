#pragma once

#include <algorithm>

#include <quiver/core/platform.hpp>
#include <quiver/ir/builder.hpp>
#include <quiver/kernels/conv.hpp>
#include <quiver/kernels/conv_geometry.hpp>
#include <quiver/ops/epilogue.hpp>
#include <quiver/ops/image.hpp>
#include <quiver/ops/matmul.hpp>
#include <quiver/ops/movement.hpp>

namespace quiver {

/// As in PyTorch. The padding is zeros, at both ends of an axis; for any other, `pad` first.
struct conv_options {
  per_axis stride = 1;
  per_axis padding = 0;
  per_axis dilation = 1;
  int groups = 1;
};

}  // namespace quiver

namespace quiver::detail::inline QUIVER_ISA::ops {

using kernels::conv_geometry;

/// The part of a window that ever meets the input, and what the input needs so that it always does.
struct trimmed_window {
  index first_tap = 0;
  index end_tap = 0;
  index begin = 0;  ///< the range of the input that is read; what lies outside it is padding
  index end = 0;

  constexpr explicit trimmed_window(const window& w) : end_tap(w.taps) {
    const index travel = (w.outputs() - 1) * w.stride;
    const auto start = [&](index tap) { return (tap * w.dilation) - w.padding; };
    while (first_tap + 1 < end_tap && start(first_tap) + travel < 0) ++first_tap;
    while (first_tap + 1 < end_tap && start(end_tap - 1) >= w.extent) --end_tap;
    begin = start(first_tap);
    end = start(end_tap - 1) + travel + 1;
    if (begin >= w.extent || end <= 0) {  // the taps step over the whole input
      first_tap = 0;
      end_tap = w.taps;
      begin = -w.padding;
      end = w.extent + w.padding;
    }
    // What is too little for another output need not be cut.
    if (end < w.extent && w.extent - end < w.stride) end = w.extent;
  }
};

/// Packs weights [(kernel_height,) kernel_width, channels / groups, features].
constexpr id pack_conv(graph_builder& b, id w, const conv_geometry& geometry) {
  const dtype type = b.dtype_of_value(w);
  return b.add(opcode::pack_conv, {w}, {type, {kernels::packed_size(geometry, size_of(type))}}, attributes_of(geometry),
               {.cost = b.type(w).shape.size()});
}

constexpr bool require_filter(graph_builder& b, id x, id w, int groups) {
  const shape image = b.type(x).shape;
  const shape filter = b.type(w).shape;
  const int channel_axis = image.rank - filter.rank + 1;
  if (!require(b, (filter.rank == 3 || filter.rank == 4) && (channel_axis == 0 || channel_axis == 1),
               "needs [batch, channels, (height,) width] and weights [features, channels / groups, (height,) width]")) {
    return false;
  }
  require_floating(b, x);
  require_same_dtype(b, x, w);
  require(b, image[channel_axis] >= 0 && !filter.bounded(), "only the batch can be bounded");
  require(b, filter.size() > 0, "the weights are empty");
  require(b, groups > 0 && filter[0] % groups == 0, "the groups must divide the features");
  if (image[channel_axis] != filter[1] * groups) {
    b.refuse(message_text{} << "the input has " << image[channel_axis] << " channels, and the weights take "
                            << filter[1] * groups);
  }
  return !b.g.failed();
}

/// The convolution of ([batch,] channels, [height,] width), with its channels last.
constexpr id conv_channels_last(graph_builder& b, id x, id w, const conv_options& options) {
  if (!require_filter(b, x, w, options.groups)) return nothing;
  const shape image = b.type(x).shape;
  const shape filter = b.type(w).shape;
  const int spatial = filter.rank - 2;
  const int channel_axis = image.rank - spatial - 1;

  x = to_channels_last(b, x, spatial);
  tensor_type type = b.type(x);
  shape before;
  shape after;
  for (int k = 0; k < spatial; ++k) {
    const int axis = channel_axis + k;
    const auto pick = [&](per_axis both) { return k == spatial - 1 ? both.x : both.y; };
    const window whole{type.shape[axis], filter[2 + k], pick(options.stride), pick(options.dilation),
                       pick(options.padding)};
    if (!require_sound(b, whole)) return nothing;
    const trimmed_window used{whole};
    if (used.end_tap - used.first_tap < whole.taps) w = slice(b, w, 2 + k, used.first_tap, used.end_tap, 1);
    if (used.begin > 0 || used.end < whole.extent) {
      x = slice(b, x, axis, std::max<index>(used.begin, 0), std::min(used.end, whole.extent), 1);
    }
    before[axis] = std::max<index>(-used.begin, 0);
    after[axis] = std::max<index>(used.end - whole.extent, 0);
    type.shape[axis] = whole.outputs();
  }
  x = pad_axes(b, x, b.scalar(type.dtype, 0), before, after, pad_mode::constant);
  w = transpose(b, w, spatial == 1 ? shape{2, 1, 0} : shape{2, 3, 1, 0});
  type.shape[type.shape.rank - 1] = filter[0];

  const shape input = b.type(x).shape;
  const shape taps = b.type(w).shape;
  const bool flat = spatial == 1;
  const conv_geometry geometry{.batch = leading(input, channel_axis).size(),
                               .height = flat ? 1 : input[channel_axis],
                               .width = input[input.rank - 2],
                               .channels = image[channel_axis],
                               .features = filter[0],
                               .kernel_height = flat ? 1 : taps[0],
                               .kernel_width = taps[spatial - 1],
                               .stride_y = flat ? 1 : options.stride.y,
                               .stride_x = options.stride.x,
                               .dilation_y = flat ? 1 : options.dilation.y,
                               .dilation_x = options.dilation.x,
                               .groups = options.groups};
  return b.add(opcode::conv, {x, pack_conv(b, w, geometry)}, type, attributes_of(geometry),
               {.takes_epilogue = true, .cost = times(2 * geometry.depth(), type.shape.size())});
}

constexpr id conv(graph_builder& b, id x, id w, conv_options options) {
  return to_channels_first(b, conv_channels_last(b, x, w, options), b.type(w).shape.rank - 2);
}

constexpr id biased_conv(graph_builder& b, id x, id w, id bias, conv_options options) {
  return to_channels_first(b, add_bias(b, conv_channels_last(b, x, w, options), bias), b.type(w).shape.rank - 2);
}

template <conv_geometry Geometry>
struct pack_conv_kernel {
  template <class T>
  QUIVER_INLINE static void run(T* packed, auto /*length*/, const T* w) {
    kernels::pack_conv(Geometry, w, packed);
  }
};

template <conv_geometry Geometry, index Positions, class Epilogue>
struct conv_kernel {
  static constexpr index units = Positions;
  template <class T>
  static constexpr index grain = kernels::packing_for<T>(Geometry).height;

  template <class T>
  QUIVER_KERNEL static void run(T* y, auto work, const T* x, const T* packed, const auto*... extra) {
    const void* const operands[]{nullptr, extra...};  // NOLINT(*-avoid-c-arrays)
    kernels::conv<T, Geometry>(x, packed, y, reading<Epilogue>(operands), work);
  }
};

template <>
struct primitive<opcode::pack_conv> {
  template <class Site>
  static auto kernel() -> pack_conv_kernel<geometry_of<conv_geometry>(Site::g, Site::n)>;
};

template <>
struct primitive<opcode::conv> {
  template <class Site>
  static auto kernel()
      -> conv_kernel<geometry_of<conv_geometry>(Site::g, Site::n),
                     count_of(Site::output.shape, 0, Site::output.shape.rank - 1), epilogue_of<Site, 2>>;
};

}  // namespace quiver::detail::inline QUIVER_ISA::ops
