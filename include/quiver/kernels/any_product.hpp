#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>
#include <utility>

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/kernels/conv_geometry.hpp>
#include <quiver/kernels/matmul.hpp>
#include <quiver/kernels/pack.hpp>
#include <quiver/kernels/simple_destination.hpp>

// Products and convolutions whose extents are known only at run time, and that have few rows or few columns. A few
// register tiles serve them all, and large_product.hpp has the others.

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

/// The tiles that are compiled, and last the layout that is left to large_product.hpp.
template <class T>
inline constexpr auto any_layouts = [] {
  const auto widest = [](index height, index most = sums_in_flight) {
    return packing{height, std::min(most, most_sums / height) * simd::lanes<T>};
  };
  return std::array{packing{1, 1, true}, packing{1, std::min<index>(4, simd::lanes<T>), true},
                    widest(1),           widest(1, 4),
                    widest(2, 4),        widest(3),
                    widest(4),           large_layout<T>};
}();

inline constexpr std::size_t large_layout_number = any_layouts<float>.size() - 1;

/// As few rows as give the same layout. One packed matrix serves any that fill a large tile, and if it is too big for a
/// core's own caches, any at all.
constexpr index rows_for_layout(index rows, index depth, index columns) {
  return times(depth, columns) >= (index{1} << 18) ? large_height : std::clamp<index>(rows, 1, large_height);
}

/// Which of `any_layouts` suits a product.
template <class T>
constexpr std::size_t layout_for(index rows, index depth, index columns) {
  if (columns <= any_layouts<T>[1].width && packing_for<T>(1, depth, columns).transposed) return columns > 1 ? 1 : 0;
  rows = rows_for_layout(rows, depth, columns);
  if (rows > 4) return large_layout_number;
  const auto cost = [&](packing tile) {
    const index rest = divide_up(columns % tile.width, simd::lanes<T>);  // goes a packet at a time
    return divide_up(rows, tile.height) *
           ((columns / tile.width * tile_cost(tile.height, tile.width / simd::lanes<T>)) +
            (rest * tile_cost(tile.height, 1)));
  };
  std::size_t best = 2;
  for (std::size_t k = best + 1; k < large_layout_number; ++k) {
    if (cost(any_layouts<T>[k]) < cost(any_layouts<T>[best])) best = k;
  }
  return best;
}

template <class T, std::size_t Layout>
QUIVER_KERNEL void multiply_any(const grid_source<T>& source, const T* packed, index columns,
                                const simple_destination<T>& to, work_range<> work, work_range<> across) {
  // It takes copies, which no store can alias.
  multiply<any_layouts<T>[Layout]>(grid_source<T>{source}, packed, columns, simple_destination<T>{to}, work, across);
}

template <class T>
using multiplier = void (*)(const grid_source<T>&, const T*, index, const simple_destination<T>&, work_range<>,
                            work_range<>);

/// Null for the large layout.
template <class T>
multiplier<T> multiplier_for(std::size_t layout) {
  return [&]<std::size_t... K>(std::index_sequence<K...>) {
    return std::array<multiplier<T>, sizeof...(K) + 1>{multiply_any<T, K>..., nullptr}[layout];
  }(std::make_index_sequence<large_layout_number>{});
}

}  // namespace quiver::detail::inline QUIVER_ISA::kernels
