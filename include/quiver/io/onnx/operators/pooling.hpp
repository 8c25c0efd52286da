#pragma once

#include <algorithm>
#include <array>

#include <quiver/io/onnx/operators/windows.hpp>
#include <quiver/ops/pool.hpp>

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

using kernels::pooling;

inline shape kernel_shape_of(const expansion& e) {
  require_rank(e, 0, 3);
  const int spatial = std::max(e.type(0).shape.rank - 2, 0);
  require(e.b, !e.attributes.get<integers>("kernel_shape").empty(), "the kernel_shape is empty");
  return shape_from(e.b, per_axis_attribute(e, "kernel_shape", spatial, 1));
}

inline windows pool_windows(const expansion& e) {
  return windows::over(e, trailing(e.type(0).shape, 2), kernel_shape_of(e));
}

/// Whether the pooling kernel can pad by itself.
inline bool suits_kernel(term x, const windows& all) {
  return all.axes.size() <= 2 && shape_of(x).size() > 0 && all.symmetric() &&
         std::ranges::all_of(all.axes, [](const sliding& w) { return 2 * w.before <= w.span(); });
}

/// Each window's maximum or mean. The padding never wins, and counts as zeros if it counts.
inline term pooled(term x, windows all, pooling kind, bool count_padding = true) {
  const term fill = like(x, kind == pooling::maximum ? -infinity : 0.0);
  const shape counts = all.each(&sliding::count);
  if (x.b.g.failed()) return x;
  if (all.axes.size() > 2 || shape_of(x).size() == 0) {
    const term taps = all.unfolded(x, fill);
    return regrouped(kind == pooling::maximum ? folded(taps, reduction::maximum, {2}) : averaged(taps, {2}), 2, 4,
                     counts);
  }
  if (!suits_kernel(x, all)) x.value = all.absorb_padding(x, fill);
  return {x.b, ops::pool(x.b, x, kind,
                         {all.both(&sliding::taps), all.both(&sliding::stride), all.both(&sliding::before),
                          all.both(&sliding::dilation), count_padding})};
}

inline void average_pool(expansion& e) {
  const term x = input(e, 0);
  const windows all = pool_windows(e);
  const bool count_padding = flag(e, "count_include_pad");
  if (!ops::require_floating(e.b, x)) return;
  const bool overhangs =
      std::ranges::any_of(all.axes, [](const sliding& w) { return w.reach() > w.before + w.extent + w.after; });
  if (suits_kernel(x, all) && !overhangs) return e.give(pooled(x, all, pooling::average, count_padding));
  term gain = x.number(1);  // a whole window's taps, over those that count
  for (int axis = 2; const sliding& w : all.axes) {
    const term counts =
        within(w.positions(e.b), count_padding ? -w.before : 0, w.extent + (count_padding ? w.after : 0));
    const term taps = at_least(summed(as(counts, dtype_in(x)), 0), 1.0);
    gain.value = gain * along(like(x, w.taps) / taps, axis++, rank_of(x));
  }
  e.give(pooled(x, all, pooling::average) * gain);
}

/// Where in all of `x` each window's maximum is.
inline term peak_positions(term x, const windows& all, bool column_major) {
  const shape image = all.each(&sliding::extent);
  const term places = all.positions();
  // A tap in the padding stands for the window's first in the image, so that it cannot win a tie.
  const term first = folded(places, reduction::minimum, {0});
  const term inside = choose(places < image.size(), places, first);
  const term flat = padded(regrouped(x, 2, max_rank, {image.size()}), 2, 0, 1, x.number(0));
  const term tap = folded(gathered(flat, inside, 2), reduction::argmax, {2}, reduced::dropped);
  const index count = shape_of(places)[1];
  term found = gathered(flattened(inside), (tap * count) + counting(x.b, count));
  if (column_major) {
    shape flipped = image;
    std::reverse(flipped.extents, flipped.extents + flipped.rank);
    const term order = flattened(transposed(reshaped(counting(x.b, image.size()), flipped), {}));
    found.value = gathered(padded(order, 0, 0, 1, order.number(0)), found);
  }
  const shape planes{shape_of(x)[0], shape_of(x)[1], 1};
  return regrouped(found + reshaped(counting(x.b, planes.size()) * image.size(), planes), 2, 3,
                   all.each(&sliding::count));
}

inline void max_pool(expansion& e) {
  const windows all = pool_windows(e);
  e.give(pooled(input(e, 0), all, pooling::maximum));
  if (e.outputs.size > 1 && !e.b.g.failed()) e.give(peak_positions(input(e, 0), all, flag(e, "storage_order")), 1);
}

inline void max_unpool(expansion& e) {
  const term x = input(e, 0);
  windows all{e, trailing(shape_of(x), 2), kernel_shape_of(e)};
  for (sliding& w : all.axes) {
    w.count = w.extent;
    w.extent = w.reach() - w.before - w.after;
  }
  const shape whole = e.has(2) ? shape_from(e.b, integers_in(e, 2))
                               : spliced(e.b, shape_of(x), 2, max_rank, all.each(&sliding::extent));
  if (require_shape(e, 1, shape_of(x)) && require(e.b, whole.rank == rank_of(x), "the output_shape has a wrong length"))
    e.give(scattered(e, zeros(x, whole), positions_in(whole.size(), input(e, 1)), x, 1, merging::replace));
}

/// The attribute `p`'s norm, where `sum` adds powers up.
term norm_of(const expansion& e, const auto& sum) {
  const term x = input(e, 0);
  const index p = integer(e, "p", 2);
  if (!ops::require_floating(e.b, x) || !require(e.b, p > 0, "p must be at least 1")) return x;
  if (p == 1) return sum(abs(x));
  if (p == 2) return sqrt(sum(x * x));
  return sum(abs(x).with(scalar_op::pow, like(x, p))).with(scalar_op::pow, 1.0 / like(x, p));
}

inline void norm_pool(expansion& e) {
  const windows all = pool_windows(e);
  e.give(norm_of(e, [&](term x) { return pooled(x, all, pooling::average) * all.each(&sliding::taps).size(); }));
}

inline shape spatial_axes(const expansion& e) {
  require_rank(e, 0, 2);
  return axes_from(2, e.type(0).shape.rank);
}

inline void global_norm_pool(expansion& e) {
  e.give(norm_of(e, [&](term x) { return folded(x, reduction::sum, spatial_axes(e)); }));
}

inline constexpr auto pooling_operators = std::to_array<entry>({
    {"AveragePool",
     {"t", average_pool, "auto_pad:s ceil_mode:i count_include_pad:i dilations:I kernel_shape:I! pads:I strides:I"}},
    {"GlobalAveragePool", {"t", [](expansion& e) { e.give(averaged(input(e, 0), spatial_axes(e))); }}},
    {"GlobalLpPool", {"t", global_norm_pool, "p:i"}},
    {"GlobalMaxPool", {"t", [](expansion& e) { e.give(folded(input(e, 0), reduction::maximum, spatial_axes(e))); }}},
    {"LpPool", {"t", norm_pool, "auto_pad:s ceil_mode:i dilations:I kernel_shape:I! p:i pads:I strides:I"}},
    {"MaxPool", {"t", max_pool, "auto_pad:s ceil_mode:i dilations:I kernel_shape:I! pads:I storage_order:i strides:I"}},
    {"MaxUnpool", {"ttV", max_unpool, "kernel_shape:I! pads:I strides:I", false}},
});

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
