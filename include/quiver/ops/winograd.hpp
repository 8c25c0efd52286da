#pragma once

#include <quiver/core/platform.hpp>
#include <quiver/ir/builder.hpp>
#include <quiver/kernels/winograd.hpp>
#include <quiver/ops/conv.hpp>
#include <quiver/ops/epilogue.hpp>
#include <quiver/ops/matmul.hpp>

// A 3×3 convolution as two transforms, with a product for each point between them.

namespace quiver::detail::inline QUIVER_ISA::ops {

/// The side of the squares that make a convolution of floats faster, or 0. The weights grow fourfold for a side of 4,
/// and too few squares would take longer to read them than to use them.
constexpr index winograd_side(const conv_geometry& g) {
  constexpr index line = line_bytes / index{sizeof(float)};
  const bool plain = g.kernel_height == 3 && g.kernel_width == 3 && g.stride_y * g.stride_x == 1 &&
                     g.dilation_y * g.dilation_x == 1 && g.groups == 1;
  if (!plain || g.channels % line != 0 || g.features % line != 0 || std::min(g.channels, g.features) < 2 * line)
    return 0;
  for (const index side : {4, 2}) {
    if (std::min(g.out_height(), g.out_width()) >= side && kernels::winograd_squares(g, side) >= 16) return side;
  }
  return 0;
}

/// [points, taps]: what each tap of a window adds to the weight at each point.
template <index Side>
constexpr id winograd_filter(graph_builder& b) {
  table<index> bits;
  for (const auto& down : kernels::winograd<Side>.of_weights) {
    for (const auto& across : kernels::winograd<Side>.of_weights) {
      for (int tap = 0; tap < 9; ++tap) bits.push(bits_of(static_cast<float>(down[tap / 3] * across[tap % 3])));
    }
  }
  return b.constant({dtype::float32, {bits.size / 9, 9}}, bits);
}

/// The operands are as for `opcode::conv`, but the weights are not packed.
constexpr id winograd_conv(graph_builder& b, id x, id w, const conv_geometry& g, const tensor_type& result) {
  const index side = winograd_side(g);
  const index points = (side + 2) * (side + 2);
  const id filter = side == 2 ? winograd_filter<2>(b) : winograd_filter<4>(b);
  const id weights = product(b, filter, with_shape(b, w, {9, g.channels * g.features}), false);
  const shape squares{points, kernels::winograd_squares(g, side), g.channels};
  const id inputs =
      b.add(opcode::to_winograd, {x}, {dtype::float32, squares}, attributes_of(g), {.cost = 8 * squares.size()});
  const id sums = product(b, inputs, with_shape(b, weights, {points, g.channels, g.features}), false);
  return b.add(opcode::from_winograd, {sums}, result, attributes_of(g),
               {.takes_epilogue = true, .cost = 8 * b.type(sums).shape.size()});
}

template <conv_geometry Geometry>
struct winograd_work {
  static constexpr index side = winograd_side(Geometry);
  static constexpr index units = kernels::winograd_lines(Geometry, side);
  template <class T>
  static constexpr index grain = 1;
};

template <conv_geometry Geometry>
struct to_winograd_kernel : winograd_work<Geometry> {
  static void run(float* y, auto work, const float* x) {
    kernels::to_winograd<winograd_side(Geometry)>(x, y, Geometry, {work.begin, work.end});
  }
};

template <conv_geometry Geometry, class Epilogue>
struct from_winograd_kernel : winograd_work<Geometry> {
  // NOLINTNEXTLINE(*-non-const-parameter): the destination writes it
  QUIVER_KERNEL static void run(float* y, auto work, const float* sums, const auto*... extra) {
    const void* const operands[]{nullptr, extra...};  // NOLINT(*-avoid-c-arrays)
    kernels::from_winograd<winograd_side(Geometry)>(
        sums, kernels::destination<float, Epilogue>{y, Geometry.features, reading<Epilogue>(operands)}, Geometry,
        {work.begin, work.end});
  }
};

template <>
struct primitive<opcode::to_winograd> {
  template <class Site>
  static auto kernel() -> to_winograd_kernel<geometry_of<conv_geometry>(Site::g, Site::n)>;
};

template <>
struct primitive<opcode::from_winograd> {
  template <class Site>
  static auto kernel() -> from_winograd_kernel<geometry_of<conv_geometry>(Site::g, Site::n), epilogue_of<Site, 1>>;
};

}  // namespace quiver::detail::inline QUIVER_ISA::ops
