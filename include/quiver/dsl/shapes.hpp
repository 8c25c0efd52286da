#pragma once

#include <array>
#include <tuple>
#include <utility>

#include <quiver/core/location.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/dsl/bundle.hpp>
#include <quiver/dsl/operation.hpp>
#include <quiver/dsl/value.hpp>
#include <quiver/ops/gather.hpp>
#include <quiver/ops/movement.hpp>
#include <quiver/ops/sources.hpp>

// Operators that rearrange elements. A negative axis counts from the end. A result that already lies densely in its
// input costs no copy.

namespace quiver::inline QUIVER_ISA {

/// In `reshape`: the one extent that follows from the others. It is not -1, which is `up_to(1)`.
inline constexpr int rest = 0;

/// With no extents, gives the scalar in a tensor of one element.
template <int... Extents, class T>
constexpr auto reshape(value<T> x, location where = {}) {
  return detail::operation<"reshape", detail::ops::reshape, shape{Extents...}>::add(where, x);
}

template <int... Extents, class T>
constexpr auto broadcast(value<T> x, location where = {}) {
  return detail::operation<"broadcast", detail::ops::broadcast, shape{Extents...}>::add(where, x);
}

/// The result's axis `k` is the `k`th of `Axes`. With none, reverses the axes.
template <int... Axes, class T>
constexpr auto transpose(value<T> x, location where = {}) {
  return detail::operation<"transpose", detail::ops::transpose, shape{Axes...}>::add(where, x);
}

/// `x[Begin:End:Step]` along `Axis`, as in NumPy; but a range that is empty or leaves the axis does not compile.
template <int Axis, int Begin, int End = to_end, int Step = 1, class T>
constexpr auto slice(value<T> x, location where = {}) {
  return detail::operation<"slice", detail::ops::slice, Axis, Begin, End, Step>::add(where, x);
}

/// An array of `Parts` equal slices along `Axis`.
template <int Axis, int Parts, class T>
constexpr auto split(value<T> x, location where = {}) {
  static_assert(Parts > 0, "quiver: split needs at least one part");
  return [&]<int... K>(std::integer_sequence<int, K...>) {
    using part = decltype(detail::operation<"split", detail::ops::split, Axis, 0, Parts>::add(where, x));
    if constexpr (detail::valid<typename part::type>) {
      return std::array{detail::operation<"split", detail::ops::split, Axis, K, Parts>::add(where, x)...};
    } else {
      return std::array{part{{x.owner, K * detail::nothing}}...};
    }
  }(std::make_integer_sequence<int, Parts>{});
}

/// Joins a tuple or an array of values along `Axis`.
template <int Axis, detail::tuple_like Parts>
constexpr auto concat(const Parts& parts, location where = {}) {
  return std::apply(
      [&](auto... each) { return detail::operation<"concat", detail::ops::concat, Axis>::add(where, each...); }, parts);
}

template <int Axis, class A, class B>
constexpr auto concat(value<A> a, value<B> b, location where = {}) {
  return detail::operation<"concat", detail::ops::concat, Axis>::add(where, a, b);
}

template <int Axis, class A, class B, class C, class... More>
constexpr auto concat(value<A> a, value<B> b, value<C> c, value<More>... more) {
  return detail::operation<"concat", detail::ops::concat, Axis>::add(location::nowhere(), a, b, c, more...);
}

/// Adds elements at both ends of `Axis`. `fill` is for `pad_mode::constant`.
template <int Axis, int Before, int After, pad_mode Mode = pad_mode::constant, class T, detail::operand Fill>
constexpr auto pad(value<T> x, const Fill& fill, location where = {}) {
  return detail::combine<"pad", detail::ops::pad, Axis, Before, After, Mode>(where, x, fill);
}

template <int Axis, int Before, int After, pad_mode Mode = pad_mode::constant, class T>
constexpr auto pad(value<T> x, location where = {}) {
  return pad<Axis, Before, After, Mode>(x, detail::element_t<detail::value_type_of<T>.tensor.dtype>{}, where);
}

/// NumPy's `take`. A negative index counts from the end, and one out of range fails the run.
template <int Axis = 0, class T>
constexpr auto gather(value<T> x, const detail::operand auto& indices, location where = {}) {
  return detail::operation<"gather", detail::ops::gather, Axis>::add(where, x,
                                                                     detail::as_value(x.owner, where, indices));
}

/// The extent of `Axis` in this run, as an int64.
template <int Axis = 0, class T>
constexpr auto extent(value<T> x, location where = {}) {
  return detail::operation<"extent", detail::ops::extent_of, Axis>::add(where, x);
}

}  // namespace quiver::inline QUIVER_ISA
