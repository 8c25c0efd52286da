#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <new>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include <quiver/actors/actor.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/core/result.hpp>

namespace quiver::detail::inline QUIVER_ISA {

template <class T>
inline constexpr bool is_result = false;
template <class T>
inline constexpr bool is_result<result<T>> = true;
template <class T>
inline constexpr bool is_result<tl::expected<T, error>> = true;

template <class T>
inline constexpr bool is_tuple = false;
template <class... Ts>
inline constexpr bool is_tuple<std::tuple<Ts...>> = true;

template <class Tuple>
inline constexpr bool has_bounded = false;
template <class... Ts>
inline constexpr bool has_bounded<std::tuple<Ts...>> = (value_type_of<Ts>.tensor.shape.bounded() || ...);

template <class T>
struct without_references {
  using type = T;
};
template <class... Ts>
struct without_references<std::tuple<Ts...>> {
  using type = std::tuple<std::remove_cvref_t<Ts>...>;
};
template <class A, class B>
struct without_references<std::pair<A, B>> {
  using type = std::pair<std::remove_cvref_t<A>, std::remove_cvref_t<B>>;
};

/// What is kept of a kernel's result. References are copied, as they may be to its arguments; one to what cannot be
/// copied, such as a stream, is dropped.
template <class Raw, class Plain = std::remove_cvref_t<Raw>>
using returned_t = std::conditional_t<std::is_lvalue_reference_v<Raw> && !std::is_copy_constructible_v<Plain>, void,
                                      typename without_references<Plain>::type>;

/// A returned tuple or result of more bytes than this is made in the arena, not on the stack.
inline constexpr std::size_t most_returned_on_stack = 1024;

template <class Returned>
constexpr bool needs_scratch() {
  if constexpr (is_result<Returned> || is_tuple<Returned>) return sizeof(Returned) > most_returned_on_stack;
  return false;
}

/// Where a kernel with no captures comes from.
template <class Kernel>
struct stateless {
  QUIVER_INLINE static constexpr Kernel get() { return {}; }
};

/// Calls the kernel `Source::get()`. `Owns` is as in `user_attribute`. With `Into`, the outputs are its last arguments.
template <class Source, std::uint64_t Owns, bool Into, place Scratch>
struct user_kernel {
  template <class... Out, class... In>
  QUIVER_INLINE static bool fire(auto& frame, outputs<Out...> results, In... inputs) {
    if constexpr (Into) {
      return fire_into(frame, results, std::index_sequence_for<Out...>{}, inputs...);
    } else {
      const auto make = [&]() QUIVER_INLINE_LAMBDA { return call<In...>(frame, std::index_sequence_for<In...>{}); };
      using returned = decltype(make());
      if constexpr (std::is_void_v<returned>) {
        make();
      } else if constexpr (sizeof...(Out) == 1 && (std::is_same_v<typename Out::stored, returned> && ...)) {
        (Out::put(frame, make), ...);
      } else if constexpr (needs_scratch<returned>()) {
        const held<returned> made{*::new (static_cast<void*>(frame.arena + Scratch.offset)) returned(make())};
        return deliver(frame, results, made.object);
      } else if constexpr (is_result<returned> || is_tuple<returned>) {
        returned made = make();
        return deliver(frame, results, made);
      } else {
        (Out::put(frame, make), ...);
      }
      return true;
    }
  }

 private:
  template <class T>
  struct held {  // NOLINT(*-special-member-functions)
    T& object;
    ~held() { object.~T(); }
  };

  template <class In, bool Owned>
  QUIVER_INLINE static decltype(auto) argument(auto& frame) {
    using given = decltype(In::get(frame));
    if constexpr (In::bounded) {
      return std::span<const typename In::type::value_type>{In::elements(frame)};
    } else if constexpr (Owned && std::is_lvalue_reference_v<given>) {
      static_assert(std::is_copy_constructible_v<typename In::type>,
                    "quiver: pass a move-only input to run with std::move");
      return typename In::type(In::get(frame));
    } else {
      return In::get(frame);
    }
  }

  template <class... Arguments>
  QUIVER_INLINE static auto invoke(Arguments&&... arguments) {
    using kernel = decltype(Source::get());
    using returned = returned_t<std::invoke_result_t<kernel, Arguments...>>;
    if constexpr (std::is_member_pointer_v<std::remove_cvref_t<kernel>>) {
      return static_cast<returned>(std::invoke(Source::get(), std::forward<Arguments>(arguments)...));
    } else {
      return static_cast<returned>(Source::get()(std::forward<Arguments>(arguments)...));
    }
  }

  template <class T>
  QUIVER_INLINE static decltype(auto) as_lvalue(T&& x) {  // NOLINT(*-missing-std-forward)
    return static_cast<std::conditional_t<std::is_lvalue_reference_v<T>, T, const T&>>(x);
  }

  template <class... In, std::size_t... K>
  QUIVER_INLINE static auto call([[maybe_unused]] auto& frame, std::index_sequence<K...> /*inputs*/, auto&... more) {
    if constexpr (std::is_invocable_v<decltype(Source::get()),
                                      decltype(argument < In, ((Owns >> K) & 1U) != 0 > (frame))...,
                                      decltype(more)...>) {
      return invoke(argument < In, ((Owns >> K) & 1U) != 0 > (frame)..., more...);
    } else {
      return invoke(as_lvalue(argument<In, false>(frame))..., more...);
    }
  }

  template <class... Out, class Returned>
  QUIVER_INLINE static bool deliver(auto& frame, [[maybe_unused]] outputs<Out...> results, Returned& made) {
    if constexpr (is_result<Returned>) {
      if (!frame.check(made)) return false;
      if constexpr (sizeof...(Out) > 0) deliver(frame, results, *made);
    } else if constexpr (is_tuple<Returned>) {
      [&]<std::size_t... K>(std::index_sequence<K...>) QUIVER_INLINE_LAMBDA {
        (Out::put(frame, [&]() QUIVER_INLINE_LAMBDA -> decltype(auto) { return std::get<K>(std::move(made)); }), ...);
      }(std::index_sequence_for<Out...>{});
    } else {
      (Out::put(frame, [&]() QUIVER_INLINE_LAMBDA -> Returned&& { return std::move(made); }), ...);
    }
    return true;
  }

  /// What the kernel writes one output to.
  template <class Out>
  QUIVER_INLINE static decltype(auto) target([[maybe_unused]] auto& frame) {
    using type = typename Out::type;
    if constexpr (Out::bounded) {
      return Out::elements(frame);
    } else if constexpr (Out::by_value) {
      return type{};
    } else {
      if constexpr (!numeric<type>) Out::put(frame, [] { return type{}; });
      return *Out::address(frame);
    }
  }

  template <class... Out, std::size_t... K, class... In>
  QUIVER_INLINE static bool fire_into(auto& frame, outputs<Out...> /*outputs*/, std::index_sequence<K...> /*numbers*/,
                                      In... /*inputs*/) {
    std::tuple<decltype(target<Out>(frame))...> targets{target<Out>(frame)...};
    const auto write = [&]() QUIVER_INLINE_LAMBDA {
      return call<In...>(frame, std::index_sequence_for<In...>{}, std::get<K>(targets)...);
    };
    if constexpr (std::is_void_v<decltype(write())>) {
      write();
    } else if (auto outcome = write(); !frame.check(outcome)) {
      return false;
    }
    const auto keep = [&]<class One>(One, auto& written) QUIVER_INLINE_LAMBDA {
      if constexpr (One::by_value) One::put(frame, [&]() QUIVER_INLINE_LAMBDA { return std::move(written); });
    };
    (keep(Out{}, std::get<K>(targets)), ...);
    return true;
  }
};

}  // namespace quiver::detail::inline QUIVER_ISA
