#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <span>
#include <type_traits>

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>

namespace quiver::detail::inline QUIVER_ISA::kernels {

/// Compares two stretches of a tensor's elements, as a dictionary would. NaN comes last.
using comparison = int (*)(const void* elements, index first, index second, index count);

template <class T>
int compare(const void* elements, index first, index second, index count) {
  for (index i = 0; i < count; ++i) {
    const T a = static_cast<const T*>(elements)[first + i];
    const T b = static_cast<const T*>(elements)[second + i];
    if (a < b || b < a) return a < b ? -1 : 1;
    if constexpr (std::is_floating_point_v<T>) {
      if (std::isnan(a) != std::isnan(b)) return std::isnan(a) ? 1 : -1;
    }
  }
  return 0;
}

/// Orders the rows of a matrix of any dtype. Equal rows keep their order.
struct row_order {
  comparison differ;
  index width = 1;
  bool descending = false;
  const void* elements = nullptr;

  [[nodiscard]] int between(index a, index b) const { return differ(elements, a * width, b * width, width); }

  bool operator()(index a, index b) const {
    const int sign = between(a, b);
    return sign == 0 ? a < b : (sign > 0) == descending;
  }

  /// Fills `rows` with the numbers of `matrix`'s rows, of which the first `wanted` are then in order.
  void sort(const void* matrix, std::span<index> rows, index wanted) {
    elements = matrix;
    std::iota(rows.begin(), rows.end(), 0);
    std::partial_sort(rows.begin(), rows.begin() + wanted, rows.end(), *this);
  }

  /// For each of `lists` lists as long as `scratch`, with elements of `bytes`, writes the positions of its first
  /// `wanted`.
  void select(const void* all, index bytes, index lists, std::span<index> scratch, index wanted, index* positions) {
    for (index list = 0; list < lists; ++list) {
      sort(static_cast<const std::byte*>(all) + (list * std::ssize(scratch) * bytes), scratch, wanted);
      positions = std::copy_n(scratch.data(), wanted, positions);
    }
  }
};

}  // namespace quiver::detail::inline QUIVER_ISA::kernels
