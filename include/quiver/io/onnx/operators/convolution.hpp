#pragma once

#include <array>

#include <quiver/io/onnx/operators/bytes.hpp>
#include <quiver/io/onnx/operators/windows.hpp>
#include <quiver/ops/conv.hpp>

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

inline constexpr std::string_view convolution_attributes =
    "auto_pad:s dilations:I group:i kernel_shape:I pads:I strides:I";

/// The weights' spatial axes, which any `kernel_shape` must repeat.
inline shape taps_of(const expansion& e, term x, term w) {
  const shape taps = trailing(shape_of(w), 2);
  const auto stated = e.attributes.get<integers>("kernel_shape");
  require(e.b, rank_of(x) > 2 && rank_of(w) == rank_of(x),
          "needs [batch, channels, ...] and weights with as many axes");
  require(e.b, stated.empty() || std::ranges::equal(stated, taps), "the kernel_shape is not the weights'");
  return taps;
}

/// The number of groups, which must divide `count`.
inline index groups_of(const expansion& e, index count) {
  const index groups = integer(e, "group", 1);
  const bool sound = groups > 0 && groups <= (1 << 30) && count % groups == 0;
  return require(e.b, sound, "the groups must divide the weights' first axis") ? groups : 1;
}

/// Adds a number to each channel, unless `bias` is `none`.
inline term with_bias(term y, id bias) {
  if (bias == none) return y;
  if (y.b.type(bias).shape != shape{shape_of(y)[1]}) refuse(y.b, "the bias must be [", shape_of(y)[1], "]");
  return y + along({y.b, bias}, 1, rank_of(y));
}

inline id input_or_none(const expansion& e, int k) { return e.has(k) ? e[k] : none; }

/// For any dtype and any number of axes: the weights times what the taps read.
inline term convolved_as_product(term x, term w, const windows& all, index groups) {
  const index batch = shape_of(x)[0];
  const index features = shape_of(w)[0];
  const index depth = count_in(shape_of(w), 1);
  const shape counts = all.each(&sliding::count);
  const term columns = reshaped(all.unfolded(x, x.number(0)), {batch, groups, depth, counts.size()});
  return reshaped(product(reshaped(w, {groups, features / groups, depth}), columns),
                  spliced(x.b, counts, 0, 0, {batch, features}));
}

/// The windows of a convolution whose operands have been checked.
inline windows windows_for(const expansion& e, term x, term w) {
  windows all = windows::over(e, trailing(shape_of(x), 2), taps_of(e, x, w));
  const index channels = times(shape_of(w)[1], groups_of(e, shape_of(w)[0]));
  if (shape_of(x)[1] != channels)
    refuse(e.b, "the input has ", shape_of(x)[1], " channels, and the weights take ", channels);
  return all;
}

/// The options that give these windows. Padding that they cannot describe is added to `x`.
inline conv_options options_for(windows all, index groups, term& x, term fill) {
  if (!all.symmetric()) x.value = all.absorb_padding(x, fill);
  return {all.both(&sliding::stride), all.both(&sliding::before), all.both(&sliding::dilation),
          static_cast<int>(groups)};
}

/// `<{.stride = 2}>`, or nothing for the defaults.
inline std::string spelled_options(const conv_options& options) {
  return rt::option_list{}
      .add("stride", options.stride, 1)
      .add("padding", options.padding, 0)
      .add("dilation", options.dilation, 1)
      .add("groups", options.groups, 1)
      .text();
}

inline term convolved(const expansion& e, term x, term w, id bias) {
  const windows all = windows_for(e, x, w);
  const index groups = groups_of(e, shape_of(w)[0]);
  if (e.b.g.failed()) return x;
  if (all.axes.size() > 2 || !is_floating(dtype_in(x)) || shape_of(x).size() == 0 || shape_of(w).size() == 0)
    return with_bias(convolved_as_product(x, w, all, groups), bias);
  const conv_options options = options_for(all, groups, x, x.number(0));
  const id y = bias == none ? ops::conv(e.b, x, w, options) : ops::biased_conv(e.b, x, w, bias, options);
  if (e.notes != nullptr)
    e.spell(y, {x, w, bias}, "qv::conv{}($0, $1{})", spelled_options(options), bias == none ? "" : ", $2");
  return {e.b, y};
}

/// The convolution of the differences, in int32, as is any `bias`.
inline term integer_convolution(const expansion& e, const offset_integers& x, const offset_integers& w, id bias) {
  const windows all = windows_for(e, x.steps, w.steps);
  const shape filter = shape_of(w.steps);
  const index groups = groups_of(e, filter[0]);
  if (e.b.g.failed()) return x.steps;
  if (has_byte_kernel(e) && fit_byte_kernel(x, w, 0) && ops::fits_byte_conv(filter, groups)) {
    offset_integers left = x.with_type(dtype::uint8);
    const offset_integers right = w.with_type(dtype::int8);
    const term zero = reshaped(left.zero, {});
    const conv_options options = options_for(all, groups, left.steps, zero);
    const auto with = [&](term weights, id start) {
      return term{e.b, ops::byte_conv(e.b, left.steps, weights, zero, start, options)};
    };
    const std::optional<term> offset = weights_offset(e, right);
    const bool starts_from_bias = bias != none && e.b.type(bias) == tensor_type{dtype::int32, {filter[0]}};
    const term sums = starts_from_bias ? with(right.steps, bias) : with_bias(with(right.steps, none), bias);
    if (!offset) return sums;
    if (groups == 1)
      return sums - (with(expanded(right.steps.number(1), spliced(e.b, filter, 0, 1, {1})), none) *
                     along(*offset, 1, filter.rank));
  }
  const dtype type = x.exact_for(w, count_in(filter, 1));
  return with_bias(as(convolved(e, x.centred(type), w.centred(type), none), dtype::int32), bias);
}

inline void convolution(expansion& e) {
  const term x = input(e, 0);
  const term w = input(e, 1);
  const auto bytes = has_byte_kernel(e) && rank_of(w) > 2 && ops::fits_byte_conv(shape_of(w), integer(e, "group", 1))
                         ? byte_operands::behind(x, w, 0)
                         : std::nullopt;
  if (!bytes) return e.give(convolved(e, x, w, input_or_none(e, 2)));
  const term sums = as(integer_convolution(e, bytes->x, bytes->w, none), dtype::float32);
  e.give(with_bias(sums * along(bytes->gain, 1, rank_of(w)), input_or_none(e, 2)));
}

/// The windows of the convolution that gives `counts`, with the extents of the image that it reads.
inline windows transposed_windows(const expansion& e, const shape& counts, const shape& taps) {
  windows all{e, counts, taps};
  const integers extra = per_axis_attribute(e, "output_padding", counts.rank, 0);
  const integers stated = per_axis_attribute(e, "output_shape", counts.rank, 0);
  const auto_pad mode = auto_pad_of(e);
  for (std::size_t k = 0; sliding & w : all.axes) {
    w.count = w.extent;
    const index full = w.reach() + extra[k];
    w.extent = full - w.before - w.after;
    if (has_attribute(e, "output_shape") || mode >= auto_pad::same_upper) {
      w.extent = has_attribute(e, "output_shape") ? stated[k] : times(w.count, w.stride);
      w.pad_by(full - w.extent, mode == auto_pad::same_upper);
    }
    require(e.b, w.extent >= 0, "the padding is larger than the result");
    ++k;
  }
  all.require_modest();
  return all;
}

/// Whether `convolved_by_phases` gives these windows' outputs, and wastes little.
inline bool has_phases(const windows& all) {
  return all.axes.size() <= 2 && std::ranges::all_of(all.axes, [](const sliding& w) {
           return w.dilation == 1 && w.stride <= w.taps && w.taps <= (1 << 20) && w.before + w.extent <= w.reach();
         });
}

/// A transposed convolution as a plain one. The outputs at each offset within a stride meet the same taps, so those
/// taps are a filter of their own.
inline term convolved_by_phases(const expansion& e, term x, term w, id bias, const windows& all) {
  const auto spatial = static_cast<int>(all.axes.size());
  const index features = shape_of(w)[1];
  const shape phases = all.each(&sliding::stride);
  shape reach;
  for (int k = spatial - 1; k >= 0; --k) {  // to [channels, features, (taps, phases)...]
    const index taps = divide_up(shape_of(w)[2 + k], phases[k]);
    w.value = padded(w, 2 + k, 0, (taps * phases[k]) - shape_of(w)[2 + k], w.number(0));
    w.value = reversed(regrouped(w, 2 + k, 3 + k, {taps, phases[k]}), 2 + k);
    reach[k] = taps - 1;
  }
  w.value = transposed(w, spatial == 1 ? shape{3, 1, 0, 2} : shape{3, 5, 1, 0, 2, 4});
  const conv_options options{.padding = {static_cast<int>(reach[0]), static_cast<int>(reach[spatial - 1])}};
  w.value = regrouped(w, 0, spatial + 1, {phases.size() * features});
  term y{x.b, ops::conv_channels_last(x.b, x, w, options)};
  e.spell(y, {x, w}, "qv::transpose<{}>(qv::conv{}($0, $1))", spatial == 1 ? "0, 2, 1" : "0, 2, 3, 1",
          spelled_options(options));
  if (bias != none &&
      require(x.b, x.b.type(bias).shape == shape{features}, "the bias must have a number for each feature"))
    y.value = y + flattened(expanded({x.b, bias}, {phases.size(), features}));
  if (x.b.g.failed()) return x;
  y.value = regrouped(y, 1 + spatial, 2 + spatial, spliced(x.b, phases, spatial, spatial, {features}));
  if (spatial == 2) y.value = moved(y, 3, 2);
  for (int axis = 1; const sliding& one : all.axes) {
    y.value = part_of(regrouped(y, axis, axis + 2, {shape_of(y)[axis] * one.stride}), axis, one.before, one.extent);
    ++axis;
  }
  return {x.b, ops::to_channels_first(x.b, y, spatial)};
}

/// In general, each input position times the weights is a window, and the windows are added up.
inline void transposed_convolution(expansion& e) {
  const shape image = e.type(0).shape;
  const shape filter = e.type(1).shape;
  const windows all = transposed_windows(e, trailing(image, 2), taps_of(e, input(e, 0), input(e, 1)));
  const index groups = groups_of(e, filter[0]);
  if (!require(e.b, image[1] == filter[0], "the weights' first axis must be the input's channels")) return;
  if (groups == 1 && is_floating(e.type(0).dtype) && image.size() > 0 && filter.size() > 0 && has_phases(all))
    return e.give(convolved_by_phases(e, input(e, 0), input(e, 1), input_or_none(e, 2), all));
  const index places = count_in(image, 2);
  const index taps = count_in(filter, 2);
  const index depth = filter[0] / groups;
  const term x = transposed(reshaped(input(e, 0), {image[0], groups, depth, places}), {1, 3, 0, 2});
  const term w = moved(reshaped(input(e, 1), {groups, depth, filter[1], taps}), 3, 2);
  const term parts = product(regrouped(x, 1, 3, {places * image[0]}), regrouped(w, 2, 4, {taps * filter[1]}));
  const term ordered = transposed(reshaped(parts, {groups, places, image[0], taps, filter[1]}), {3, 1, 2, 0, 4});
  e.give(with_bias(all.overlaid(e, regrouped(ordered, 3, 5, {times(groups, filter[1])})), input_or_none(e, 2)));
}

inline void columns_to_image(expansion& e) {
  const shape block = shape_from(e.b, integers_in(e, 2));
  const windows all = windows::over(e, shape_from(e.b, integers_in(e, 1)), block);
  const shape from = e.type(0).shape;
  if (!require_rank(e, 0, 3, 3) ||
      !require(e.b, from[1] % block.size() == 0 && from[2] == all.each(&sliding::count).size(),
               "the columns do not match the blocks"))
    return;
  const term taps = regrouped(input(e, 0), 1, 2, {from[1] / block.size(), block.size()});
  e.give(all.overlaid(e, transposed(taps, {2, 3, 0, 1})));
}

inline constexpr auto convolution_operators = std::to_array<entry>({
    {"Col2Im", {"tvv", columns_to_image, "dilations:I pads:I strides:I", false}},
    {"Conv", {"ttT", convolution, convolution_attributes}, "with over two spatial axes, it copies each window"},
    {"ConvTranspose",
     {"ttT", transposed_convolution,
      "auto_pad:s dilations:I group:i kernel_shape:I output_padding:I output_shape:I pads:I strides:I", false}},
});

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
