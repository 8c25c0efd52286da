#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include <quiver/io/onnx/operators/indexing.hpp>
#include <quiver/ops/image.hpp>

// How the windows of a convolution or a pool lie on [batch, channels, ...], for any number of spatial axes.

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

/// The windows along one axis.
struct sliding {
  index extent = 1;  ///< of the image
  index taps = 1;
  index stride = 1;
  index dilation = 1;
  index before = 0;
  index after = 0;
  index count = 1;

  [[nodiscard]] index span() const { return times(taps - 1, dilation) + 1; }
  /// From the first window's start to the last one's end.
  [[nodiscard]] index reach() const { return times(std::max<index>(count - 1, 0), stride) + span(); }

  /// [taps, count]: where on the axis each tap falls.
  [[nodiscard]] term positions(graph_builder& b) const {
    return (along(counting(b, taps), 0, 2) * dilation) + ((counting(b, count) * stride) - before);
  }

  /// Splits padding between the ends.
  void pad_by(index total, bool more_after) {
    total = std::max<index>(total, 0);
    before = more_after ? total / 2 : total - (total / 2);
    after = total - before;
  }
};

enum class auto_pad : std::uint8_t { not_set, valid, same_upper, same_lower };

inline auto_pad auto_pad_of(const expansion& e) {
  const bool is_blank = e.attributes.get<std::string>("auto_pad").empty();
  return static_cast<auto_pad>(is_blank ? 0 : choice(e, "auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
}

/// An attribute of `count` numbers, each `least` by default, and small enough for an int.
inline integers per_axis_attribute(const expansion& e, std::string_view name, int count, index least) {
  auto given = e.attributes.get<integers>(name);
  const auto fits = [&](index one) { return one >= least && one <= (1 << 30); };
  if (std::ssize(given) == count && std::ranges::all_of(given, fits)) return given;
  if (!given.empty()) refuse(e.b, "the attribute ", name, " must have ", count, " numbers, from ", least, " to 2^30");
  given.assign(static_cast<std::size_t>(count), least);
  return given;
}

class windows {
 public:
  std::vector<sliding> axes;

  /// As the attributes give them, with no counts yet.
  windows(const expansion& e, const shape& image, const shape& taps) : b_(e.b) {
    const integers strides = per_axis_attribute(e, "strides", image.rank, 1);
    const integers dilations = per_axis_attribute(e, "dilations", image.rank, 1);
    const integers pads = per_axis_attribute(e, "pads", 2 * image.rank, 0);
    const index padded = auto_pad_of(e) == auto_pad::not_set ? 1 : 0;
    require(b_, taps.rank == image.rank && taps.size() > 0, "the window must have a tap or more on each spatial axis");
    for (std::size_t k = 0; k < strides.size(); ++k) {
      axes.push_back({image.extents[k], std::max<index>(taps.extents[k], 1), strides[k], dilations[k], padded * pads[k],
                      padded * pads[k + strides.size()]});
    }
  }

  /// As many as fit the image.
  static windows over(const expansion& e, const shape& image, const shape& taps) {
    windows all{e, image, taps};
    const auto_pad mode = auto_pad_of(e);
    const bool rounds_up = mode == auto_pad::not_set && flag(e, "ceil_mode");
    for (sliding& w : all.axes) {
      if (mode >= auto_pad::same_upper) {
        w.count = divide_up(w.extent, w.stride);
        w.pad_by(w.reach() - w.extent, mode == auto_pad::same_upper);
        continue;
      }
      const index room = w.before + w.extent + w.after - w.span() + (rounds_up ? w.stride - 1 : 0);
      require(e.b, room >= 0, "the window is larger than the padded input");
      w.count = (std::max<index>(room, 0) / w.stride) + 1;
      if (rounds_up && (w.count - 1) * w.stride >= w.before + w.extent) --w.count;
    }
    all.require_modest();
    return all;
  }

  void require_modest() const {
    index count = 1;
    for (const sliding& w : axes)
      count = times(count, std::max({times(w.taps, w.count), w.before + w.extent + w.after, w.reach()}));
    require(b_, count <= largest_count, "the windows cover too many elements");
  }

  [[nodiscard]] shape each(index sliding::* field) const {
    shape all;
    for (const sliding& w : axes) all.push_back(w.*field);
    return all;
  }

  /// A field as the library's operators take it, for one or two axes.
  [[nodiscard]] per_axis both(index sliding::* field) const {
    return {static_cast<int>(axes.front().*field), static_cast<int>(axes.back().*field)};
  }

  /// [taps, windows]: each tap's position in the flattened image. All of the padding is one position after the last.
  [[nodiscard]] term positions() const {
    term flat = reshaped(counting(b_, 1), {1, 1});
    for (const sliding& w : axes) {
      const shape so_far = shape_of(flat);
      const term outer = reshaped(flat, {so_far[0], 1, so_far[1], 1});
      const term own = reshaped(w.positions(b_), {w.taps, 1, w.count});
      const term inside = outer >= 0.0 && within(own, 0.0, w.extent);
      flat.value = reshaped(choose(inside, (outer * w.extent) + own, own.number(-1)),
                            {times(so_far[0], w.taps), times(so_far[1], w.count)});
    }
    return choose(flat < 0.0, like(flat, each(&sliding::extent).size()), flat);
  }

  /// [batch, channels, taps, windows]: what each tap reads.
  [[nodiscard]] term unfolded(term image, term fill) const {
    const term flat = regrouped(image, 2, max_rank, {each(&sliding::extent).size()});
    return gathered(padded(flat, 2, 0, 1, fill), positions(), 2);
  }

  /// The reverse: adds each of [taps, windows, batch, channels] to its place in an image.
  [[nodiscard]] term overlaid(expansion& e, term taps) const {
    const shape image = each(&sliding::extent);
    const shape from = shape_of(taps);
    const term canvas = zeros(taps, shape_from(b_, integers{image.size() + 1, from[2], from[3]}));
    const term sums = scattered(e, canvas, positions(), taps, count_in(from, 2), merging::add);
    return regrouped(moved(part_of(sums, 0, 0, image.size()), 0, 2), 2, 3, image);
  }

  /// The image with all the padding that the windows reach, which then counts as part of it.
  term absorb_padding(term image, term fill) {
    shape before;
    shape after;
    for (int axis = 2; sliding & w : axes) {
      before[axis] = std::exchange(w.before, 0);
      after[axis] = std::max<index>(w.reach() - before[axis] - w.extent, 0);
      w.extent += before[axis] + after[axis];
      w.after = 0;
      ++axis;
    }
    return {b_, ops::pad_axes(b_, image, fill, before, after, pad_mode::constant)};
  }

  /// Whether they are just those that `ops::window` describes.
  [[nodiscard]] bool symmetric() const {
    return std::ranges::all_of(axes, [](const sliding& w) {
      const ops::window same{w.extent, w.taps, w.stride, w.dilation, w.before};
      return w.before <= (1 << 30) && w.span() <= w.extent + (2 * w.before) && same.outputs() == w.count;
    });
  }

 private:
  graph_builder& b_;  // NOLINT(*-ref-data-members)
};

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
