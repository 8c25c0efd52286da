#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>
#include <utility>

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/kernels/conv_geometry.hpp>
#include <quiver/kernels/destination.hpp>
#include <quiver/kernels/matmul.hpp>
#include <quiver/kernels/pack.hpp>

// Products and convolutions whose extents are known only at run time. A few register tiles serve them all.

namespace quiver::detail::inline QUIVER_ISA::kernels {

/// Where the rows of a left operand start: evenly in lines, which lie evenly in images. A matrix is one line.
struct row_grid {
  index step = 0;
  index line = std::numeric_limits<index>::max();
  index line_step = 0;
  index lines = 1;
  index image_step = 0;

  static constexpr row_grid of(const conv_geometry& g) {
    return {g.stride_x * g.channels, g.out_width(), g.stride_y * g.width * g.channels, g.out_height(),
            g.height * g.width * g.channels};
  }

  [[nodiscard]] QUIVER_INLINE index start(index row) const {
    if (row < line) return row * step;
    const index y = row / line;
    return ((row % line) * step) + (y < lines ? y * line_step : (y % lines * line_step) + (y / lines * image_step));
  }
};

/// A source: see matmul.hpp.
template <class T>
struct grid_source {
  const T* data;
  row_runs runs;
  const row_grid& grid;

  [[nodiscard]] QUIVER_INLINE const T* row(index r) const { return data + grid.start(r); }
};

/// The commonest epilogues, chosen at run time: it may add a row or a matrix, and then a ReLU may follow.
template <class T>
struct simple_epilogue {
  static constexpr bool cheap = true;

  const T* addend = nullptr;
  index addend_stride = 0;
  bool relu = false;

  QUIVER_INLINE simd::packet<T> operator()(simd::packet<T> sums, index row, index column, auto count) const {
    if (addend != nullptr) sums += simd::load(addend + (row * addend_stride) + column, count);
    return relu ? simd::at_least(sums, simd::packet<T>{}) : sums;
  }
};

template <class T>
using simple_destination = destination<T, simple_epilogue<T>>;

/// The tiles that are compiled.
template <class T>
inline constexpr auto any_layouts = [] {
  const auto widest = [](index height, index most = sums_in_flight) {
    return packing{height, std::min(most, most_sums / height) * simd::lanes<T>};
  };
  return std::array{packing{1, 1, true}, packing{1, std::min<index>(4, simd::lanes<T>), true},
                    widest(1),           widest(1, 4),
                    widest(2, 4),        widest(3),
                    widest(4),           widest(6)};
}();

/// From this many rows on, the layout stays the same, so that one packed matrix serves every length.
inline constexpr index many_rows = 7;

/// Which of `any_layouts` suits a product.
template <class T>
constexpr std::size_t layout_for(index rows, index depth, index columns) {
  if (columns <= any_layouts<T>[1].width && packing_for<T>(1, depth, columns).transposed) return columns > 1 ? 1 : 0;
  rows = rows < many_rows ? std::max<index>(rows, 1) : 12 * many_rows;
  const auto cost = [&](packing tile) {
    const index rest = divide_up(columns % tile.width, simd::lanes<T>);  // goes a packet at a time
    return divide_up(rows, tile.height) *
           ((columns / tile.width * tile_cost(tile.height, tile.width / simd::lanes<T>)) +
            (rest * tile_cost(tile.height, 1)));
  };
  std::size_t best = 2;
  for (std::size_t k = best + 1; k < any_layouts<T>.size(); ++k) {
    if (cost(any_layouts<T>[k]) < cost(any_layouts<T>[best])) best = k;
  }
  return best;
}

template <class T, std::size_t Layout>
QUIVER_KERNEL void multiply_any(const grid_source<T>& source, const T* packed, index columns,
                                const simple_destination<T>& to, work_range<> work, work_range<> across) {
  const simple_epilogue<T> epilogue = to.epilogue;  // copies that no store can alias
  multiply<any_layouts<T>[Layout]>(grid_source<T>{source}, packed, columns,
                                   simple_destination<T>{to.data, to.stride, epilogue, to.first_column}, work, across);
}

template <class T>
using multiplier = void (*)(const grid_source<T>&, const T*, index, const simple_destination<T>&, work_range<>,
                            work_range<>);

template <class T>
multiplier<T> multiplier_for(std::size_t layout) {
  return [&]<std::size_t... K>(std::index_sequence<K...>) {
    return std::array<multiplier<T>, sizeof...(K)>{multiply_any<T, K>...}[layout];
  }(std::make_index_sequence<any_layouts<T>.size()>{});
}

/// A `multiplier` for a depthwise convolution, each of whose taps is a pixel. It does all the channels.
template <class T>
QUIVER_KERNEL void depthwise_any(const grid_source<T>& source, const T* packed, index channels,
                                 const simple_destination<T>& to, work_range<> work, work_range<> /*across*/) {
  const index stride = round_up(channels, simd::lanes<T>);
  for (index position = work.begin; position < work.end; ++position) {
    const T* const corner = source.row(position);
    simd::sweep<T, 4>(channels, [&](index channel, auto packets, auto lanes) QUIVER_INLINE_LAMBDA {
      simd::packet<T> sums[packets.value]{};  // NOLINT(*-avoid-c-arrays)
      for (index tap = 0; tap < source.runs.taps; ++tap) {
#pragma GCC unroll 4
        for (index p = 0; p < packets.value; ++p) {
          const index at = channel + (p * simd::lanes<T>);
          sums[p] = simd::add_product(sums[p], simd::load(corner + source.runs.offsets[tap] + at, lanes),
                                      simd::load(packed + (tap * stride) + at));
        }
      }
      to.template put<1, packets.value>(sums, position, 1, channel, lanes);
    });
  }
}

}  // namespace quiver::detail::inline QUIVER_ISA::kernels
