#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <quiver/io/onnx/operators/interpolation.hpp>

// Resizing, an axis at a time. The positions and the weights depend on shapes alone, so they are folded.

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

/// How one axis changes.
struct stretch {
  int axis = 0;
  index from = 1;
  index to = 1;
  double gained = 1;  ///< the scale is `gained / lost`. As a fraction, it leaves a tie a tie
  double lost = 1;
  double start = 0;  ///< of the region of interest
  double end = 1;
};

enum class alignment : std::uint8_t {
  half_pixel,
  symmetric,
  pytorch,
  corners,
  asymmetric,
  half_pixel_for_nearest,
  crop
};

inline alignment alignment_of(const expansion& e) {
  if (e.version < 11) return alignment::asymmetric;
  return static_cast<alignment>(choice(e, "coordinate_transformation_mode",
                                       {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                        "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
}

/// Where in the input each of the result's elements lies.
inline term source_positions(graph_builder& b, const stretch& s, alignment mode) {
  const term x = as(counting(b, s.to), dtype::float64);
  const auto last = static_cast<double>(s.from - 1);
  const auto gaps = static_cast<double>(std::max<index>(s.to - 1, 1));
  const term centres = (x + 0.5) * s.lost / s.gained;
  switch (mode) {
    case alignment::half_pixel: return centres - 0.5;
    case alignment::symmetric: return centres + ((last - ((gaps + (s.to > 1 ? 1 : 0)) * s.lost / s.gained)) / 2);
    case alignment::pytorch: return s.to > 1 ? centres - 0.5 : x;
    case alignment::corners: return x * last / gaps;
    case alignment::asymmetric: return x * s.lost / s.gained;
    case alignment::half_pixel_for_nearest: return centres;
    default: return ((s.to > 1 ? x : x + 0.5) * ((s.end - s.start) * last) / gaps) + (s.start * last);
  }
}

inline term nearest_positions(const expansion& e, term position, bool shrinks) {
  const int older_rule = shrinks ? 3 : 2;
  switch (e.version < 11 ? older_rule
                         : choice(e, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})) {
    case 0: return (position - 0.5).with(scalar_op::ceil);
    case 1: return (position + 0.5).with(scalar_op::floor);
    case 2: return position.with(scalar_op::floor);
    default: return position.with(scalar_op::ceil);
  }
}

inline term interpolated(const expansion& e, term x, const stretch& s, term position, interpolation kind) {
  const double narrowing = flag(e, "antialias") ? std::min(s.gained / s.lost, 1.0) : 1;
  auto [positions, weights] = neighbours_of(position, kind, number(e, "cubic_coeff_a", -0.75), narrowing);
  if (flag(e, "exclude_outside")) weights.value = only_where(within(positions, 0.0, s.from), weights);
  const term shares = as(weights / summed(weights, 0), dtype_in(x));
  const term rows = reshaped(x, {count_in(shape_of(x), 0, s.axis), s.from, count_in(shape_of(x), s.axis + 1)});
  const term sums = summed(gathered(rows, clamped_to(s.from, positions), 1) * regrouped(shares, 2, 2, {1}), 1);
  return reshaped(sums, spliced(e.b, shape_of(x), s.axis, s.axis + 1, {s.to}));
}

inline term resized(const expansion& e, const std::vector<stretch>& stretches) {
  const auto kind = static_cast<interpolation>(choice(e, "mode", {"nearest", "linear", "cubic"}));
  const alignment mode = alignment_of(e);
  const dtype type = e.type(0).dtype;
  term x = kind == interpolation::nearest ? input(e, 0) : floating(input(e, 0));
  term inside{e.b, e.b.scalar(true)};
  for (const stretch& s : stretches) {
    if (!require(e.b, s.from > 0 || s.to == 0, "an empty axis cannot grow")) return x;
    if (s.to == 0) x.value = part_of(x, s.axis, 0, 0);
    if (s.to == 0 || (s.to == s.from && s.gained == s.lost && s.start == 0 && s.end == 1)) continue;
    const term position = source_positions(e.b, s, mode);
    inside.value = inside && along(position >= 0.0 && position <= s.from - 1, s.axis, rank_of(x));
    x.value = kind == interpolation::nearest
                  ? gathered(x, clamped_to(s.from, nearest_positions(e, position, s.gained < s.lost)), s.axis)
                  : interpolated(e, x, s, position, kind);
  }
  if (mode == alignment::crop) x.value = choose(inside, x, like(x, number(e, "extrapolation_value", 0)));
  return dtype_in(x) == type ? x : as(x.with(scalar_op::round), type);
}

inline std::vector<stretch> by_scales(const expansion& e, const shape& axes, const std::vector<double>& scales) {
  std::vector<stretch> all;
  if (!require(e.b, std::ssize(scales) == axes.rank, "needs one scale for each axis")) return all;
  for (const double scale : scales) {
    const auto axis = static_cast<int>(axes.extents[all.size()]);
    const index from = e.type(0).shape[axis];
    // In single precision, as ONNX's shape inference has it.
    const auto to = kernels::convert<index>(static_cast<float>(from) * static_cast<float>(scale));
    require(e.b, scale > 0 && to <= largest_count && std::isfinite(scale), "a scale is out of range");
    all.push_back({axis, from, scale == 1 ? from : to, scale});
  }
  return all;
}

inline std::vector<stretch> by_sizes(const expansion& e, const shape& axes, const shape& sizes) {
  std::vector<stretch> all;
  if (!require(e.b, sizes.rank == axes.rank, "needs one size for each axis")) return all;
  for (const index to : sizes) {
    const auto axis = static_cast<int>(axes.extents[all.size()]);
    const index from = e.type(0).shape[axis];
    all.push_back({axis, from, to, static_cast<double>(to), static_cast<double>(std::max<index>(from, 1))});
  }
  const int policy = choice(e, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == 0) return all;
  const auto [least, most] = std::ranges::minmax(all, {}, [](const stretch& s) { return s.gained / s.lost; });
  for (stretch& s : all) {
    s.gained = policy == 1 ? least.gained : most.gained;
    s.lost = policy == 1 ? least.lost : most.lost;
    s.to = kernels::convert<index>((static_cast<double>(s.from) * s.gained / s.lost) + 0.5);
    require(e.b, s.to <= largest_count, "the result is too large");
  }
  return all;
}

/// `Upsample`, and `Resize` in opset 10.
inline void upsample(expansion& e) {
  const auto scales =
      is_input(e, "scales", 1, 9) ? e.elements<double>(1) : e.attributes.get<std::vector<double>>("scales");
  e.give(resized(e, by_scales(e, axes_from(0, e.type(0).shape.rank), scales)));
}

inline void resize(expansion& e) {
  if (e.version < 11) return upsample(e);
  const int rank = e.type(0).shape.rank;
  const shape axes = axes_or_first(e.b, e.attributes.get<integers>("axes"), rank, rank);
  const std::vector<double> scales = e.elements<double>(2);
  const shape sizes = shape_from(e.b, integers_in(e, 3));
  if (!require(e.b, scales.empty() != (sizes.rank == 0), "needs either scales or sizes")) return;
  std::vector<stretch> all = scales.empty() ? by_sizes(e, axes, sizes) : by_scales(e, axes, scales);
  if (alignment_of(e) == alignment::crop) {
    const std::vector<double> region = e.elements<double>(1);
    if (!require(e.b, region.size() == 2 * all.size(), "the roi needs a start and an end for each axis")) return;
    for (std::size_t k = 0; k < all.size(); ++k) all[k].start = region[k], all[k].end = region[all.size() + k];
  }
  e.give(resized(e, all));
}

inline constexpr auto resizing_operators = std::to_array<entry>({
    {"Resize",
     {"tVVV", resize,
      "antialias:i axes:I coordinate_transformation_mode:s cubic_coeff_a:f exclude_outside:i extrapolation_value:f "
      "keep_aspect_ratio_policy:s mode:s nearest_mode:s"},
     "it is planned again for each `roi`"},
    {"Upsample", {"tV", upsample, "mode:s scales:F"}},
});

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
