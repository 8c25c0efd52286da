#pragma once

#include <string_view>
#include <type_traits>

#include <quiver/actors/described.hpp>
#include <quiver/core/location.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/dsl/complaint.hpp>
#include <quiver/dsl/operators.hpp>
#include <quiver/dsl/tracer.hpp>

namespace quiver::inline QUIVER_ISA {

/// Stands for a `T` that each run will compute. `value<void>` stands for a node that has only effects, and `value<T&>`
/// for an object that kernels change in place. It is a cheap handle, and means nothing outside its graph's body.
template <class T>
class value : public detail::handle, detail::operators<T> {
 public:
  using type = T;

  /// Unset, until another is assigned to it.
  constexpr value() = default;
  constexpr explicit value(detail::handle of) : handle(of) {}

  /// From another name for the same numbers, such as `long long` for `std::int64_t`; and from what could not be built,
  /// so that one mistake gives one error.
  template <detail::stands_for<T> Other>
  constexpr value(const value<Other>& other) : handle(other) {}  // NOLINT(*-explicit-*)

  template <class Other>
    requires(!std::is_same_v<Other, T> && !detail::stands_for<Other, T>)
  constexpr auto& operator=(
      value<Other> other) {  // NOLINT(*-unconventional-assign-operator, *-copy-assignment-signature)
    if constexpr (detail::valid<T>) {
      detail::complain<detail::words<"cannot assign ", detail::value_type_of<Other>, " to ", detail::value_type_of<T>,
                                     "; a variable keeps its type, so use another, or qv::repeat">>();
    }
    detail::rejected(other.owner);
    return *this;
  }

  /// Names the node, for errors and pictures.
  constexpr value named(std::string_view name) const {  // NOLINT(*-nodiscard)
    owner->name(number, name);
    return *this;
  }

  /// Makes this value's node wait for `other`'s, by a control arrow.
  template <class Other>
  constexpr value after(value<Other> other, location where = {}) const {  // NOLINT(*-nodiscard)
    owner->at("after", where);
    if (owner->late && other.owner != owner) return owner->g.fail(where, detail::foreign_value), *this;
    return value{{owner, owner->order(number, other.number)}};
  }
};

}  // namespace quiver::inline QUIVER_ISA
