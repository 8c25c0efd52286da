#pragma once

#include <cstdint>

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/kernels/scalar.hpp>

namespace quiver {

/// What an update does to the element that it meets.
enum class merging : std::uint8_t { replace, add, multiply, maximum, minimum };

}  // namespace quiver

namespace quiver::detail::inline QUIVER_ISA::kernels {

template <class T>
T merged(T old, T update, merging how) {
  using enum scalar_op;
  switch (how) {
    case merging::add: return scalar_step<add, T>(old, update, update);
    case merging::multiply: return scalar_step<multiply, T>(old, update, update);
    case merging::maximum: return scalar_step<maximum, T>(old, update, update);
    case merging::minimum: return scalar_step<minimum, T>(old, update, update);
    default: return update;
  }
}

/// Merges `count` rows of `width` elements, in order, into the rows of `target` that `rows` name.
template <class T>
void scatter(void* target, const index* rows, const void* updates, index count, index width, merging how) {
  for (index i = 0; i < count * width; i += width) {
    T* const y = static_cast<T*>(target) + (*rows++ * width);
    for (index k = 0; k < width; ++k) y[k] = merged(y[k], static_cast<const T*>(updates)[i + k], how);
  }
}

}  // namespace quiver::detail::inline QUIVER_ISA::kernels
