#pragma once

#include <algorithm>
#include <vector>

#include <quiver/kernels/any_product.hpp>
#include <quiver/kernels/large_product.hpp>
#include <quiver/ops/matmul.hpp>
#include <quiver/runtime/split_epilogue.hpp>

namespace quiver::detail::inline QUIVER_ISA::rt {

/// Which of `any_layouts` a convolution's weights have.
template <class T>
std::size_t layout_for(const kernels::conv_geometry& g) {
  if (g.depthwise() || g.padded()) return kernels::large_layout_number;
  return kernels::layout_for<T>(g.positions(), g.depth(), g.features / g.groups);
}

/// The rows and columns of a product or a convolution, and how threads share them.
class product_work {
 public:
  kernels::conv_geometry g;

  product_work(const kernels::conv_geometry& geometry, kernels::packing tile, index cost)
      : g(geometry), rows_(g.positions()), run_(g.tap_depth()), tile_(tile), cost_(cost) {
    for (index tap = 0; tap < g.taps(); ++tap) offsets_.push_back(g.tap_offset(tap));
  }

  [[nodiscard]] kernels::row_runs runs() const { return {offsets_.data(), std::ssize(offsets_), run_}; }

  /// Calls `part(rows, across)` for parts that cover the output.
  QUIVER_INLINE void share(const activation& now, const auto& part) const {
    if (now.workers == nullptr) return part(work_range<>{0, rows_}, work_range<>{0, g.features});
    if (g.groups == 1 && ops::splits_by_columns(rows_, g.features))
      return now.share(g.features, tile_.width, cost_,
                       [&](work_range<> across) { part(work_range<>{0, rows_}, across); });
    // Each part reads all the weights, which takes as long as a few tiles' arithmetic.
    const index grain = std::clamp<index>(rows_ / (4 * tile_.height * now.workers->threads()), 1, 4) * tile_.height;
    now.share(rows_, grain, cost_, [&](work_range<> work) { part(work, work_range<>{0, g.features}); });
  }

 private:
  index rows_;
  index run_;
  kernels::packing tile_;
  index cost_;
  std::vector<index> offsets_;
};

/// A product or a convolution of floating-point numbers.
template <class T>
class product {
 public:
  product(const kernels::conv_geometry& g, index cost)
      : work_(g, kernels::any_layouts<T>[layout_for<T>(g)], cost),
        small_(kernels::multiplier_for<T>(layout_for<T>(g))),
        grid_(kernels::row_grid::of(g)) {}

  /// Computes a part, and calls `finish(rows)` for each block of it while that is in the cache.
  QUIVER_INLINE void multiply(const T* x, const T* packed, kernels::simple_destination<T> to, work_range<> rows,
                              work_range<> across, const auto& finish) const {
    const kernels::conv_geometry& g = work_.g;
    if (small_ == nullptr) {
      return kernels::in_row_blocks(rows, g.channels * index{sizeof(T)}, [&](work_range<> block) {
        kernels::convolve_block(x, g, work_.runs(), packed, to, block,
                                g.groups == 1 || g.depthwise() ? across : work_range<>{0, g.features / g.groups});
        finish(block);
      });
    }
    if (g.groups == 1) {
      small_({x, work_.runs(), grid_}, packed, g.features, to, rows, across);
    } else {
      for (const index columns = g.features / g.groups; to.first_column < g.features; to.first_column += columns) {
        small_({x, work_.runs(), grid_}, packed, columns, to, rows, {0, columns});
        x += g.channels / g.groups;
        packed += kernels::packed_size(g.depth(), columns, sizeof(T));
      }
    }
    finish(rows);
  }

  void operator()(const split_epilogue& after, const actor& self, activation& now) const {
    work_.share(now, [&](work_range<> rows, work_range<> across) {
      multiply(self.at<T>(now, 1), self.at<T>(now, 2), after.destination<T>(self, now), rows, across,
               [&](work_range<> block) { after.finish(self, now, block, across); });
    });
  }

 private:
  product_work work_;
  kernels::multiplier<T> small_;  ///< null for the large layout
  kernels::row_grid grid_;
};

}  // namespace quiver::detail::inline QUIVER_ISA::rt
