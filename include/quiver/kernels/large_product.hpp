#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include <type_traits>

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/kernels/conv_geometry.hpp>
#include <quiver/kernels/destination.hpp>
#include <quiver/kernels/strip.hpp>

// Products and convolutions that are too large for a core's own caches, with weights in `large_layout`. Their extents
// are plain numbers, so one set of tiles serves them all. A matrix product is a convolution with a window of one pixel.
//
// A block of rows passes over one piece of the weights at a time, and meanwhile fetches the next. Each sum is taken in
// order of depth, so it has the same bits however the work is cut.
namespace quiver::detail::inline QUIVER_ISA::kernels {

/// The most depth of a piece, so that two of them fit a second-level cache.
inline constexpr index deepest_piece = 1024;

inline constexpr index most_block_rows = 32 * large_height;

template <class T>
inline constexpr std::array<T, deepest_piece> zero_padding{};

/// One group of an image, as the left operand.
template <class T>
struct large_source {
  const T* data;
  const conv_geometry& g;  // NOLINT(*-ref-data-members)
  row_runs runs;
  const T* padding = zero_padding<T>.data();  ///< `deepest_piece` elements
  const stored_as<T>* initial = nullptr;      ///< what the sums of each column start from
  bool converts = false;                      ///< see `stored_as`
};

/// A bit, `spacing` from the last, for each of a window's taps along one axis that falls inside the image.
QUIVER_INLINE std::uint64_t taps_inside(index first, index taps, index dilation, index extent, index spacing) {
  std::uint64_t bits = 0;
  for (index k = 0; k < taps; ++k, first += dilation)
    bits |= std::uint64_t{first >= 0 && first < extent} << static_cast<unsigned>(k * spacing);
  return bits;
}

inline void place_windows(const conv_geometry& g, work_range<> rows, window_place* places) {
  const index out_width = g.out_width();
  const index out_height = g.out_height();
  const index reach = (g.kernel_width - 1) * g.dilation_x;
  const bool padded = g.padded();
  const std::uint64_t all = padded ? taps_inside(0, g.kernel_width, 0, 1, 1) : ~std::uint64_t{0};
  for (index line = rows.begin / out_width; line * out_width < rows.end; ++line) {
    const index top = (line % out_height * g.stride_y) - g.pad_top;
    const index start = ((line / out_height * g.height) + top) * g.width;
    const std::uint64_t down = padded ? taps_inside(top, g.kernel_height, g.dilation_y, g.height, g.kernel_width) : 1;
    const index end = std::min(out_width, rows.end - (line * out_width));
    for (index x = std::max<index>(rows.begin - (line * out_width), 0); x < end; ++x) {
      const index left = (x * g.stride_x) - g.pad_left;
      const bool whole = left >= 0 && left + reach < g.width;
      *places++ = {(start + left) * g.channels,
                   down * (whole ? all : taps_inside(left, g.kernel_width, g.dilation_x, g.width, 1))};
    }
  }
}

/// Multiplies a block of rows, as `in_row_blocks` gives them, by the columns in `across`, which is cut where panels
/// are. `Depthwise`, each column reads only its own channel.
template <class T, bool Depthwise = false, class Weight>
QUIVER_NOINLINE void multiply_block(const large_source<T>& source, const Weight* packed, index columns,
                                    const simple_destination<stored_as<T>>& to, work_range<> rows,
                                    work_range<> across) {
  constexpr index lanes = simd::lanes<T>;
  std::array<window_place, most_block_rows> windows;
  place_windows(source.g, rows, windows.data());

  const auto [offsets, taps, run] = source.runs;
  const index cuts = divide_up(std::max<index>(run, 1), deepest_piece);  // of each tap
  const index taps_at_once =
      divide_up(taps, divide_up(taps, std::max<index>(deepest_piece / std::max<index>(run, 1), 1)));
  const index tiles = divide_up(rows.end - rows.begin, large_height);

  strip<T, Weight> s{.padding = source.padding, .panel = packed + (across.begin * taps * run)};
  for (s.column = across.begin; s.column < across.end; s.column += large_layout<T>.width) {
    const index used = std::min(large_layout<T>.width, columns - s.column);
    const index packets = divide_up(used, lanes);
    s.last = used - ((packets - 1) * lanes);
    s.ahead_step = std::min(divide_up(packets * lanes * index{sizeof(Weight)}, tiles), line_bytes);
    s.initial = source.initial == nullptr ? nullptr : source.initial + s.column;
    s.initial_stride = 0;
    for (index tap = 0; tap < taps; tap += taps_at_once) {
      for (index cut = 0; cut < cuts; ++cut) {
        const index from = run * cut / cuts;
        const bool finishes = tap + taps_at_once >= taps && cut + 1 == cuts;
        s.x = source.data + (Depthwise ? s.column : from);
        s.windows = windows.data();
        s.runs = {offsets + tap, std::min(taps_at_once, taps - tap), (run * (cut + 1) / cuts) - from};
        s.first_tap = tap;
        s.to = to;
        if (!finishes) s.to.epilogue = {};
        s.converts = finishes && source.converts;
        s.row = rows.begin;
        const Weight* const next = s.panel + (s.runs.taps * s.runs.depth * packets * lanes);
        s.ahead = reinterpret_cast<std::uintptr_t>(next);
        cover_strip<T, Depthwise>(s, rows.end - rows.begin, packets);
        s.panel = next;
        s.initial = to.data + to.first_column + s.column;
        s.initial_stride = to.stride;
      }
    }
  }
}

/// Visits blocks of `rows` whose inputs, of `row_bytes` each, and outputs stay in the cache while the weights pass.
QUIVER_INLINE void in_row_blocks(work_range<> rows, index row_bytes, const auto& visit) {
  const index least =
      std::clamp((index{192} << 10) / std::max<index>(row_bytes, 1), 8 * large_height, most_block_rows / 2);
  const index count = rows.end - rows.begin;
  const index block = round_up(divide_up(count, std::max<index>(count / least, 1)), large_height);
  for (index first = rows.begin; first < rows.end; first += block)
    visit(work_range{first, std::min(first + block, rows.end)});
}

/// Computes a block of a convolution's positions, for the columns in `across` of each group.
template <class T, bool MayBeDepthwise = true, class Weight>
void convolve_block(const T* x, const conv_geometry& g, const row_runs& runs, const Weight* packed,
                    simple_destination<stored_as<T>> to, work_range<> rows, work_range<> across) {
  if constexpr (MayBeDepthwise) {
    if (g.depthwise()) return multiply_block<T, true>({x, g, runs}, packed, g.features, to, rows, across);
  }
  const index columns = g.features / g.groups;
  for (index group = 0; group < g.groups; ++group, to.first_column += columns) {
    multiply_block<T>({x + (group * (g.channels / g.groups)), g, runs},
                      packed + (group * packed_size(g.depth(), columns, sizeof(Weight))), columns, to, rows, across);
  }
}

/// The same for any rows, with an epilogue that is compiled. That passes over each block while it is in the cache.
template <class T, bool MayBeDepthwise, class Epilogue>
void convolve_large(const T* x, const conv_geometry& g, const row_runs& runs, const T* packed,
                    const destination<T, Epilogue>& to, work_range<> work, work_range<> across) {
  in_row_blocks(work, g.channels * index{sizeof(T)}, [&](work_range<> rows) QUIVER_INLINE_LAMBDA {
    convolve_block<T, MayBeDepthwise>(x, g, runs, packed, {to.data, to.stride}, rows, across);
    const work_range<> written = g.groups > 1 && !g.depthwise() ? work_range<>{0, g.features} : across;
    for (index row = rows.begin; !std::is_same_v<Epilogue, no_epilogue> && row < rows.end; ++row) {
      simd::sweep<T>(written.end - written.begin, [&](index i, auto /*packets*/, auto count) QUIVER_INLINE_LAMBDA {
        const simd::packet<T> sums = simd::load(to.data + (row * to.stride) + written.begin + i, count);
        to.template put<1, 1>(&sums, row, 1, written.begin + i, count);
      });
    }
  });
}

}  // namespace quiver::detail::inline QUIVER_ISA::kernels
