#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>

namespace quiver {

/// As for ONNX's `TfIdfVectorizer`.
struct ngram_options {
  std::int64_t shortest = 1;
  std::int64_t most_skipped = 0;  ///< between neighbouring tokens of one n-gram
  bool counts_once = false;
};

}  // namespace quiver

namespace quiver::detail::inline QUIVER_ISA::kernels {

/// Counts the n-grams of a pool in rows of tokens, each by its weight.
struct ngram_counter : ngram_options {
  index grams = 0;    ///< in the pool
  index longest = 0;  ///< a row of the pool has an n-gram's length, room for so many tokens, and its column
  index rows = 0;
  index length = 0;
  index columns = 0;

  /// The pool's rows are sorted. One whose column is out of range counts for nothing.
  void operator()(const index* tokens, const index* pool, const float* weights, float* counts) const {
    std::fill_n(counts, rows * columns, 0.0F);
    for (index row = 0; row < rows; ++row, tokens += length, counts += columns) {
      for (index n = std::max<index>(shortest, 1); n <= longest; ++n) {
        for (index step = 1; step - 1 <= (n == 1 ? 0 : most_skipped) && (n - 1) * step < length; ++step) {
          for (index first = 0; first + ((n - 1) * step) < length; ++first)
            note(pool, weights, tokens + first, n, step, counts);
        }
      }
    }
  }

 private:
  void note(const index* pool, const float* weights, const index* gram, index n, index step, float* counts) const {
    for (index low = 0, high = grams; low < high;) {
      const index middle = (low + high) / 2;
      const index* const row = pool + (middle * (longest + 2));
      auto order = row[0] <=> n;
      for (index k = 0; k < n && std::is_eq(order); ++k) order = row[k + 1] <=> gram[k * step];
      if (std::is_lt(order)) low = middle + 1;
      if (std::is_gt(order)) high = middle;
      if (std::is_neq(order)) continue;
      if (const index column = row[longest + 1]; column >= 0 && column < columns)
        counts[column] = (counts_once ? 0 : counts[column]) + weights[middle];
      return;
    }
  }
};

}  // namespace quiver::detail::inline QUIVER_ISA::kernels
