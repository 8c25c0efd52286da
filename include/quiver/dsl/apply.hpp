#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>

#include <quiver/actors/user_kernel.hpp>
#include <quiver/core/location.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/dsl/bundle.hpp>
#include <quiver/dsl/kernel_signature.hpp>
#include <quiver/dsl/value.hpp>
#include <quiver/plan/cost.hpp>

namespace quiver::detail::inline QUIVER_ISA {

struct marks {
  bool pure = false;
  bool contiguous_inputs = false;
  bool contiguous_outputs = false;
};

/// A kernel with what `pure`, `into` and the like say of it. `Into` is a tuple of the outputs, or void.
template <class Kernel, marks Marks, class Into>
struct marked {
  Kernel kernel;
  index cost = 0;  ///< as in `node_traits`; 0 if it is not known
};

template <class Kernel>
constexpr marked<Kernel, marks{}, void> mark(Kernel kernel) {
  return {kernel};
}

template <class Kernel, marks Marks, class Into>
constexpr marked<Kernel, Marks, Into> mark(marked<Kernel, Marks, Into> kernel) {
  return kernel;
}

template <bool marks::* Added, class Kernel, marks Marks, class Into>
constexpr auto with_mark(marked<Kernel, Marks, Into> it) {
  constexpr marks all = [] {
    marks more = Marks;
    more.*Added = true;
    return more;
  }();
  return marked<Kernel, all, Into>{it.kernel, it.cost};
}

/// Adds the node, and returns its first output.
template <class Kernel>
constexpr auto add_user_node(tracer& owner, const Kernel& kernel, list<id> inputs, list<value_type> results, index owns,
                             bool into, node_traits traits) {
  int position = none;
  if constexpr (captures_by_reference<Kernel>()) {
    static_assert(
        !captures_by_reference<Kernel>(),
        "quiver: a kernel cannot capture by reference; capture by value, or lend the object as a qv::value<T&>");
    rejected(&owner);
  } else if constexpr (!std::is_empty_v<Kernel> || !std::is_default_constructible_v<Kernel>) {
    position = owner.stock(kernel);
  }
  return owner.user(type_entry<Kernel>::address, inputs, results, {owns, position, into ? 1 : 0}, traits);
}

/// An object that `make()` gives each instance.
template <class T>
constexpr value<T&> add_object(tracer& owner, const auto& make) {
  static_assert(alignof(T) <= line_bytes, "quiver: an object's alignment can be at most 64");
  return value<T&>{
      {&owner, owner.per_instance([&] { return add_user_node(owner, make, {}, {value_type_of<T&>}, 0, false, {}); })}};
}

/// Calls a kernel that an instance owns.
struct call_first {
  template <class Kernel, class... Arguments>
  QUIVER_INLINE auto operator()(Kernel& kernel, Arguments&&... arguments) const
      noexcept(std::is_nothrow_invocable_v<Kernel&, Arguments...>) -> std::invoke_result_t<Kernel&, Arguments...> {
    return kernel(std::forward<Arguments>(arguments)...);
  }
};

template <class Kernel, marks Marks, class Into, class... Ts>
constexpr auto add_kernel(tracer& owner, location where, const marked<Kernel, Marks, Into>& it, value<Ts>... inputs) {
  using call = kernel_signature<const Kernel&, Into, Ts...>;
  owner.at("apply", where);
  if constexpr (!valid<Ts...>) {
    return rejected(&owner);
  } else if constexpr (call::callable()) {
    static_assert(!Marks.pure || !(std::is_reference_v<Ts> || ...),
                  "quiver: a pure kernel can have no state, and borrow no object");
    using results = decltype(call::results());
    constexpr auto types = []<class... Out>(std::tuple<value<Out>...>) {
      return std::array<value_type, sizeof...(Out)>{value_type_of<Out>...};
    }(results{});
    static_assert(!Marks.contiguous_outputs || !std::is_void_v<Into>, "quiver: contiguous_outputs needs qv::into");
    static_assert(!(Marks.contiguous_inputs && has_bounded<std::tuple<Ts...>>) &&
                      !(Marks.contiguous_outputs && has_bounded<Into>),
                  "quiver: a bounded tensor cannot be contiguous with others");
    constexpr node_traits by_type = call::traits(Marks.pure, types);
    node_traits traits = by_type;
    traits.cost = it.cost;
    traits.contiguous_inputs = Marks.contiguous_inputs;
    traits.contiguous_outputs = Marks.contiguous_outputs;
    const id first = add_user_node(owner, it.kernel, {inputs.number...}, {types.data(), types.size()}, call::owns(),
                                   !std::is_void_v<Into>, traits);
    if constexpr (call::splits()) {
      return assemble_from<results>(owner, first);
    } else if constexpr (types.empty()) {
      return value<void>{{&owner, first}};
    } else {
      return std::tuple_element_t<0, results>{{&owner, first}};
    }
  } else if constexpr (kernel_signature<Kernel&, Into, Ts...>::callable()) {
    const value<Kernel&> own = add_object<Kernel>(owner, [kernel = it.kernel] { return kernel; });
    return add_kernel(owner, where, marked<call_first, Marks, Into>{{}, it.cost}, own, inputs...);
  } else {
    complain<words<"apply: the kernel cannot be called with ", types_phrase<Ts...>,
                   "; a tensor comes as const, and a bounded one as a std::span">>();
    return rejected(&owner);
  }
}

constexpr auto apply_at(location where, const auto& kernel, const auto&... operands) {
  static_assert((is_value<std::remove_cvref_t<decltype(operands)>> || ...),
                "quiver: apply needs a value; without one, use g.apply(kernel)");
  tracer* const owner = owner_among(operands...);
  return add_kernel(*owner, where, mark(kernel), as_value(owner, where, operands)...);
}

}  // namespace quiver::detail::inline QUIVER_ISA

namespace quiver::inline QUIVER_ISA {

/// Marks a kernel as a function of its arguments alone, so that it may be pruned, merged, or folded into `compile`.
constexpr auto pure(auto kernel) { return detail::with_mark<&detail::marks::pure>(detail::mark(kernel)); }

/// Marks a kernel that needs the tensors among its inputs in one block: in order, each at the first aligned address
/// after the one before. They are made there if they can be, and else copied. None can be bounded.
constexpr auto contiguous_inputs(auto kernel) {
  return detail::with_mark<&detail::marks::contiguous_inputs>(detail::mark(kernel));
}

/// The same for the outputs of a kernel that is also marked with `into`.
constexpr auto contiguous_outputs(auto kernel) {
  return detail::with_mark<&detail::marks::contiguous_outputs>(detail::mark(kernel));
}

/// Marks a kernel that writes its outputs, of these types, through its last parameters. It returns void or `result<>`.
/// A tensor comes uninitialised, and a bounded one as a `std::span`.
template <class... Outputs>
constexpr auto into(auto kernel) {
  return []<class Kernel, detail::marks Marks, class Into>(detail::marked<Kernel, Marks, Into> it) {
    return detail::marked<Kernel, Marks, std::tuple<Outputs...>>{it.kernel, it.cost};
  }(detail::mark(kernel));
}

/// Says about how long a kernel runs, so that the parallel planners can balance it against others.
constexpr auto takes(std::int64_t nanoseconds, auto kernel) {
  auto it = detail::mark(kernel);
  it.cost = (nanoseconds > 0 ? nanoseconds : 1) * detail::cost_of_a_nanosecond;
  return it;
}

/// Adds a node that calls `kernel` with the operands. It gives a value, a tuple of values if the kernel returns a
/// tuple, or a `value<void>`. A returned `result` can fail the run. A kernel that changes itself (a `mutable` lambda)
/// is copied into each instance. There is an overload for each arity, so that each knows its line.
// clang-format off
constexpr auto apply(auto kernel, detail::operand auto a, location where = {}) {
  return detail::apply_at(where, kernel, a);
}
constexpr auto apply(auto kernel, detail::operand auto a, detail::operand auto b, location where = {}) {
  return detail::apply_at(where, kernel, a, b);
}
template <detail::operand A, detail::operand B, detail::operand C>
constexpr auto apply(auto kernel, A a, B b, C c, location where = {}) {
  return detail::apply_at(where, kernel, a, b, c);
}
template <detail::operand A, detail::operand B, detail::operand C, detail::operand D>
constexpr auto apply(auto kernel, A a, B b, C c, D d, location where = {}) {
  return detail::apply_at(where, kernel, a, b, c, d);
}
template <detail::operand A, detail::operand B, detail::operand C, detail::operand D, detail::operand E>
constexpr auto apply(auto kernel, A a, B b, C c, D d, E e, location where = {}) {
  return detail::apply_at(where, kernel, a, b, c, d, e);
}
template <detail::operand A, detail::operand B, detail::operand C, detail::operand D, detail::operand E, detail::operand F>
constexpr auto apply(auto kernel, A a, B b, C c, D d, E e, F f, location where = {}) {
  return detail::apply_at(where, kernel, a, b, c, d, e, f);
}
// clang-format on
template <detail::operand... Many>
  requires(sizeof...(Many) > 6)
constexpr auto apply(auto kernel, Many... operands) {
  return detail::apply_at(location::nowhere(), kernel, operands...);
}

}  // namespace quiver::inline QUIVER_ISA
