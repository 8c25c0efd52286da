#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include <quiver/io/onnx/operators/tensors.hpp>

// The operators that cut tensors, join them and pad them.

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

/// `x[begin:end:step]`, with both ends clamped to the axis.
inline term sliced(term x, int axis, index begin, index end, index step) {
  const index extent = shape_of(x)[axis];
  if (!require(x.b, step != 0, "the step cannot be 0") || extent == 0) return x;
  const auto from_start = [&](index position) { return position < 0 ? position + extent : position; };
  const index back = step < 0 ? 1 : 0;
  const index first = std::clamp<index>(from_start(begin), 0, extent - back);
  const index distance = std::clamp<index>(from_start(end), -back, extent - back) - first;
  step = std::clamp(step, -extent, extent);
  return part_of(x, axis, first, divide_up(std::max<index>(step < 0 ? -distance : distance, 0), std::abs(step)), step);
}

inline void slice(expansion& e) {
  term x = input(e, 0);
  const integers starts = listed(e, "starts", 1, 10);
  const integers ends = listed(e, "ends", 2, 10);
  const shape axes = axes_or_first(e.b, listed(e, "axes", 3, 10), rank_of(x), std::ssize(starts));
  const integers steps = e.has(4) ? integers_in(e, 4) : integers(starts.size(), 1);
  require(e.b, e.has(1) || has_attribute(e, "starts"), "the starts are missing");
  if (!require(e.b, ends.size() == starts.size() && steps.size() == starts.size() && axes.rank == std::ssize(starts),
               "the starts, ends, axes and steps differ in length"))
    return;
  for (std::size_t k = 0; k < starts.size(); ++k)
    x.value = sliced(x, static_cast<int>(axes.extents[k]), starts[k], ends[k], steps[k]);
  e.give(x);
}

/// Lengths of at most `each`, `count` of them, that add up to `extent` if they can.
inline integers even_lengths(index extent, index each, index count) {
  integers lengths;
  for (index k = 0; k < count; ++k) lengths.push_back(std::clamp<index>(extent - (k * each), 0, each));
  return lengths;
}

/// Consecutive parts of an axis.
inline ids pieces_of(term x, int axis, const integers& lengths) {
  ids pieces;
  index rest = shape_of(x)[axis];
  for (const index length : lengths) {
    if (!require(x.b, length >= 0 && length <= rest, "the lengths do not add up to the axis")) return {};
    pieces.push(part_of(x, axis, shape_of(x)[axis] - rest, length));
    rest -= length;
  }
  require(x.b, rest == 0, "the lengths do not add up to the axis");
  return pieces;
}

inline void split(expansion& e) {
  const int axis = axis_attribute(e, 0);
  const index extent = e.type(0).shape[axis];
  const index parts = e.outputs.size;
  integers lengths = listed(e, "split", 1, 13);
  if (!require(e.b, parts > 0 && integer(e, "num_outputs", parts) == parts, "it has another number of outputs")) return;
  if (lengths.empty()) {
    require(e.b, e.version >= 18 || extent % parts == 0, "the outputs do not divide the axis");
    lengths = even_lengths(extent, divide_up(extent, parts), parts);
  }
  require(e.b, std::ssize(lengths) == parts, "needs one length for each output");
  for (int k = 0; const id piece : pieces_of(input(e, 0), axis, lengths)) e.give(piece, k++);
}

/// Positions outside an axis, as those inside that a reflection or a repetition shows there.
inline term folded_back(term position, index extent, pad_mode mode) {
  if (mode == pad_mode::wrap) return floored_remainder(position, like(position, extent));
  const term period = like(position, std::max<index>(2 * (extent - 1), 1));
  const term phase = floored_remainder(position, period);
  return at_most(phase, period - phase);
}

/// Pads each axis, or by a negative number crops it.
inline term resized_borders(term x, term fill, shape before, shape after, pad_mode mode) {
  for (int axis = 0; axis < rank_of(x); ++axis) {
    const auto [least, most] = std::minmax({before[axis], after[axis]});
    if (!require(x.b, least >= -largest_count && most <= largest_count, "the padding is too large")) return x;
    const index extent = shape_of(x)[axis];
    const index total = before[axis] + extent + after[axis];
    if (!require(x.b, total >= 0, "it crops more than the axis has")) return x;
    const index first = std::max<index>(-before[axis], 0);
    const index kept = std::max<index>(extent - first + std::min<index>(after[axis], 0), 0);
    x.value = part_of(x, axis, first, kept);
    before[axis] = std::min(before[axis] + first, total);
    after[axis] = total - before[axis] - kept;
    if ((mode == pad_mode::reflect || mode == pad_mode::wrap) && kept > 0 && most >= kept) {
      const term positions = counting(x.b, total) - before[axis];
      x.value = gathered(x, folded_back(positions, kept, mode), axis);
      before[axis] = after[axis] = 0;
    }
  }
  return {x.b, ops::pad_axes(x.b, x, fill, before, after, mode)};
}

inline void pad(expansion& e) {
  const term x = input(e, 0);
  const integers pads = listed(e, "pads", 1, 11);
  const shape axes = axes_or_first(e.b, integers_in(e, 3), rank_of(x), rank_of(x));
  if (!require(e.b, std::ssize(pads) == index{2} * axes.rank, "needs two numbers for each axis")) return;
  shape before;
  shape after;
  for (std::size_t k = 0; const index axis : axes) {
    before.extents[axis] = pads[k];
    after.extents[axis] = pads[(pads.size() / 2) + k++];
  }
  const bool is_given = is_input(e, "value", 2, 11) && e.has(2);
  const term fill = is_given ? reshaped(input(e, 2), {}) : like(x, number(e, "value", 0));
  const auto mode = static_cast<pad_mode>(choice(e, "mode", {"constant", "reflect", "edge", "wrap"}));
  e.give(resized_borders(x, fill, before, after, mode));
}

inline void crop_or_pad_centrally(expansion& e) {
  const term x = input(e, 0);
  const shape wanted = shape_from(e.b, integers_in(e, 1));
  const shape axes = axes_or_first(e.b, e.attributes.get<integers>("axes"), rank_of(x), rank_of(x));
  if (!require(e.b, wanted.rank == axes.rank, "needs one extent for each axis")) return;
  shape before;
  shape after;
  for (int k = 0; const index axis : axes) {
    const index change = wanted[k++] - shape_of(x).extents[axis];
    before.extents[axis] = change / 2;
    after.extents[axis] = change - (change / 2);
  }
  e.give(resized_borders(x, x.number(0), before, after, pad_mode::constant));
}

inline constexpr auto slicing_operators = std::to_array<entry>({
    {"CenterCropPad", {"tv", crop_or_pad_centrally, "axes:I"}},
    {"Concat", {"t*", [](expansion& e) { e.give(joined(e.b, e.inputs, axis_attribute(e, 0))); }, "axis:i!"}},
    {"Pad", {"tVTV", pad, "mode:s pads:I value:f"}},
    {"Slice", {"tVVVV", slice, "starts:I ends:I axes:I"}},
    {"Split", {"tV", split, "axis:i split:I num_outputs:i"}},
});

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
