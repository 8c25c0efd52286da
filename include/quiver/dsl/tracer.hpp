#pragma once

#include <optional>
#include <type_traits>
#include <utility>

#include <quiver/actors/described.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/ir/flow_builder.hpp>
#include <quiver/plan/plan.hpp>

namespace quiver::inline QUIVER_ISA {
template <class T>
class value;
}

namespace quiver::detail::inline QUIVER_ISA {

struct any_shelf {};

/// Room for a graph's kernel objects of one type.
template <class Kernel>
struct shelf : any_shelf {
  std::optional<Kernel>* slots;

  constexpr explicit shelf(std::optional<Kernel>* first) : slots(first) {}
};

/// The builder that a graph's body runs against.
struct tracer : flow_builder {
  /// One for each of `graph::stocks`. The first trace only counts kernel objects, and a second puts them here.
  any_shelf* const* shelves = nullptr;
  tuning tuned;

  /// Returns the kernel's position among those of its type.
  template <class Kernel>
  constexpr int stock(const Kernel& kernel) {
    int number = 0;
    while (number < g.stocks.size && !same(g.stocks[number].type, type_entry<Kernel>::address)) ++number;
    if (number == g.stocks.size) g.stocks.push({type_entry<Kernel>::address});
    const int position = g.stocks[number].count++;
    if (shelves != nullptr) static_cast<shelf<Kernel>*>(shelves[number])->slots[position].emplace(kernel);
    return position;
  }
};

inline constexpr std::string_view foreign_value =
    "a value belongs to another function or graph; pass it as an argument";

/// A value without its type.
struct handle {
  tracer* owner = nullptr;
  id number = nothing;
};

/// The type of what could not be built. Operators pass it on in silence.
struct invalid {};

template <class... Ts>
concept valid = !(std::is_same_v<Ts, invalid> || ...);

template <class T, class Wanted>
concept stands_for = !valid<T> || (numeric<T> && std::is_same_v<Wanted, dynamic>) ||
                     (element<T> && element<Wanted> && dtype_of<T> == dtype_of<Wanted>);

/// The fault of a graph whose mistake the compiler has reported already.
inline constexpr char reported = '\0';

/// What an operator gives after it has complained.
template <class Invalid = invalid>
constexpr value<Invalid> rejected(tracer* owner) {
  if (owner != nullptr) owner->g.fault = {reported};
  return value<Invalid>{{owner, nothing}};
}

template <class T>
inline constexpr bool is_value = false;
template <class T>
inline constexpr bool is_value<value<T>> = true;

/// A value, or a number that becomes a constant.
template <class T>
concept operand = is_value<T> || element<T>;

constexpr tracer* owner_among(const auto&... operands) {
  tracer* found = nullptr;
  const auto look = [&](const auto& one) {
    if constexpr (requires { one.owner; }) found = found == nullptr ? one.owner : found;
  };
  (look(operands), ...);
  return found;
}

}  // namespace quiver::detail::inline QUIVER_ISA
