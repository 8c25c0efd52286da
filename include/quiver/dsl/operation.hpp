#pragma once

#include <array>
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include <quiver/actors/described.hpp>
#include <quiver/core/location.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/dsl/complaint.hpp>
#include <quiver/dsl/tracer.hpp>

// Gives an operator of ops/ its C++ types. The compiler rehearses it on a builder of its own, so that the shape rule
// that run-time graphs use is also the one that names the result's type, or stops the build.

namespace quiver::detail::inline QUIVER_ISA {

struct rehearsal {
  std::array<tensor_type, 2> results;
  message_text fault;
};

/// Adds an operation on dynamic values, for the runtime scheduler to build when it knows their types.
template <class Operation>
struct deferral;

/// `Op(builder, operands..., Attributes...)`, under the name `Label`.
template <text Label, auto Op, auto... Attributes>
struct operation {
  template <class... Ts>
  static constexpr auto add(location where, const value<Ts>&... operands) {
    if constexpr (!valid<Ts...>) {
      return invalid_result<Ts...>(owner_among(operands...));
    } else if constexpr ((std::is_same_v<Ts, dynamic> || ...)) {
      return deferral<operation>::add(Label.letters, where, operands...);
    } else if constexpr (constexpr const rehearsal& tried = rehearsed<Ts...>; tried.fault.size > 0) {
      complain<text<tried.fault.size>{} << tried.fault.view()>();
      return invalid_result<Ts...>(owner_among(operands...));
    } else {
      tracer* owner = nullptr;
      static_cast<void>((((owner = operands.owner) != nullptr) || ...));
      const auto made = run(*owner, where, operands.number...);
      if constexpr (single<Ts...>) {
        return value<numeric_t<tried.results[0]>>{{owner, made}};
      } else {
        return std::tuple{value<numeric_t<tried.results[0]>>{{owner, made[0]}},
                          value<numeric_t<tried.results[1]>>{{owner, made[1]}}};
      }
    }
  }

 private:
  friend deferral<operation>;

  static constexpr std::string_view label = Label;

  static constexpr auto run(flow_builder& b, location where, std::same_as<id> auto... operands) {
    const id all[]{operands...};  // NOLINT(*-avoid-c-arrays)
    const list<id> arguments{all, sizeof...(operands)};
    return b.call(Label.letters, where, arguments, [&] {
      if constexpr (requires { Op(b, operands..., Attributes...); }) {
        return Op(b, operands..., Attributes...);
      } else {
        return Op(b, arguments, Attributes...);
      }
    });
  }

  template <class... Ts>
  static constexpr bool single =
      std::is_same_v<id, decltype(run(std::declval<flow_builder&>(), {}, id{sizeof(value<Ts>*) * 0}...))>;

  template <class... Ts>
  static constexpr auto invalid_result(auto* owner) {
    if constexpr (single<Ts...>) {
      return rejected(owner);
    } else {
      return std::tuple{rejected(owner), rejected(owner)};
    }
  }

  template <class... Ts>
  static constexpr rehearsal rehearse() {
    flow_builder b;
    const auto made = run(b, location::nowhere(), b.input(value_type_of<Ts>)...);
    rehearsal tried;
    if constexpr (single<Ts...>) {
      tried.results[0] = b.type(made);
    } else {
      tried.results = {b.type(made[0]), b.type(made[1])};
    }
    for (const char letter : b.g.fault) tried.fault << letter;
    return tried;
  }

  template <class... Ts>
  static constexpr rehearsal rehearsed = rehearse<Ts...>();
};

/// The element type that a number takes beside an operand of type `T`. A fraction never becomes an integer, nor a
/// number a bool: it keeps its type, and the operator refuses the mixture.
template <class Number, class T>
struct adapted {
  using type = Number;
};

template <class Number, numeric T>
  requires(std::is_same_v<Number, bool> == std::is_same_v<element_of<T>, bool> &&
           (std::is_integral_v<Number> || std::is_floating_point_v<element_of<T>>))
struct adapted<Number, value<T>> {
  using type = element_of<T>;
};

/// `x`, or if it is a number, a constant of `Like`'s element type.
template <class Like = void, operand X>
constexpr auto as_value([[maybe_unused]] tracer* owner, [[maybe_unused]] location where, const X& x) {
  if constexpr (is_value<X>) {
    return x;
  } else {
    using type = element_t<dtype_of<typename adapted<X, Like>::type>>;
    owner->at("constant", where);
    if constexpr (std::is_integral_v<type> && !std::is_same_v<type, bool>) {
      if (!std::in_range<type>(+x)) owner->refuse(message_text{} << +x << " does not fit " << name_of(dtype_of<type>));
    }
    return value<std::conditional_t<true, type, X>>{{owner, owner->scalar(static_cast<type>(x))}};
  }
}

/// An operation on two operands, either of which may be a number.
template <text Label, auto Op, auto... Attributes, class A, class B>
constexpr auto combine(location where, const A& a, const B& b) {
  if constexpr (is_value<A> && is_value<B>) {
    return operation<Label, Op, Attributes...>::add(where, a, b);
  } else {
    tracer* const owner = owner_among(a, b);
    return operation<Label, Op, Attributes...>::add(where, as_value<B>(owner, where, a), as_value<A>(owner, where, b));
  }
}

}  // namespace quiver::detail::inline QUIVER_ISA
