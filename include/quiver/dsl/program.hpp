#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include <quiver/actors/frozen.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/dsl/builder.hpp>
#include <quiver/dsl/bundle.hpp>
#include <quiver/dsl/graph.hpp>

// Runs a graph's body in the compiler. A `Source` is a tag with that `body`.

namespace quiver::detail::inline QUIVER_ISA {

template <class Body>
struct source_of_type {
  static constexpr Body body{};
};

template <const auto& Graph>
struct source_at {
  static constexpr const auto& body = Graph.body;
};

template <class Body>
concept stateless_body = std::is_empty_v<Body> && std::is_default_constructible_v<Body>;

/// One graph has one source, however it is named, wherever its type is enough.
template <const auto& Graph>
using source_of =
    std::conditional_t<stateless_body<decltype(Graph.body)>, source_of_type<decltype(Graph.body)>, source_at<Graph>>;

template <class Result, class Builder, class... Parameters>
  requires std::is_convertible_v<builder&, Builder>
auto parameters_of(Result (*)(Builder, Parameters...)) -> std::tuple<std::remove_cvref_t<Parameters>...>;

template <class Result, class Body, class Builder, class... Parameters>
  requires std::is_convertible_v<builder&, Builder>
auto parameters_of(Result (Body::*)(Builder, Parameters...) const) -> std::tuple<std::remove_cvref_t<Parameters>...>;

template <class Body>
auto parameters_of(const Body& /*body*/) -> decltype(parameters_of(&Body::operator()));

template <class Body>
concept traceable = requires(const Body& body) { parameters_of(body); };

/// What `run` takes for a bundle: a null pointer to each `fields`' struct, and a `nullptr` for each other value.
template <class Bundle>
constexpr auto ports_of(const Bundle& bundle) {
  if constexpr (is_fields<Bundle>) {
    return std::tuple<typename Bundle::type*>{};
  } else if constexpr (tuple_like<Bundle>) {
    return std::apply([](const auto&... each) { return std::tuple_cat(ports_of(each)...); }, bundle);
  } else {
    return std::conditional_t<std::is_same_v<Bundle, value<void>>, std::tuple<>, std::tuple<std::nullptr_t>>{};
  }
}

template <class Ports>
inline constexpr bool has_structs = false;
template <class... Ports>
inline constexpr bool has_structs<std::tuple<Ports...>> = std::disjunction_v<std::is_pointer<Ports>...>;

/// A name for each value behind those ports.
template <class... Ports>
constexpr table<std::string_view> names_of(std::tuple<Ports...> /*ports*/) {
  table<std::string_view> names;
  [[maybe_unused]] const auto add = [&]<class Port>(Port /*port*/) {
    if constexpr (std::is_pointer_v<Port>) {
      for (const std::string_view name : member_names<std::remove_pointer_t<Port>>) names.push(name);
    } else {
      names.push({});
    }
  };
  (add(Ports{}), ...);
  return names;
}

template <class Source>
struct traced {
  using inputs = decltype(parameters_of(Source::body));

  static constexpr auto call(builder g, const inputs& values) {
    return std::apply(
        [&](const auto&... each) {
          if constexpr (std::is_void_v<decltype(Source::body(g, each...))>) {
            Source::body(g, each...);
            return std::tuple{};
          } else {
            return Source::body(g, each...);
          }
        },
        values);
  }

  using outputs = decltype(call(std::declval<builder>(), {}));
  using input_ports = decltype(ports_of(inputs{}));
  using output_ports = decltype(ports_of(std::declval<outputs>()));

  static constexpr plan make(any_shelf* const* shelves = nullptr) {
    tracer owner;
    owner.shelves = shelves;
    const table<std::string_view> names = names_of(input_ports{});
    owner.at("input", location::nowhere());
    const inputs values = transform_bundle(inputs{}, [&]<class T>(value<T> /*unset*/) {
      return value<T>{{&owner, owner.input(value_type_of<T>, names[owner.g.inputs.size])}};
    });
    ids results;
    transform_bundle(call(builder{owner}, values), [&]<class One>(const One& one) {
      if constexpr (std::is_same_v<One, value<invalid>>) rejected(&owner);
      if constexpr (!std::is_same_v<One, value<void>>) results.push(as_value(&owner, location::nowhere(), one).number);
      return one;
    });
    owner.at("return", location::nowhere());
    plan p;
    p.tuned = owner.tuned;
    static_cast<graph&>(p) = owner.finish(results, names_of(output_ports{}));
    return p;
  }

  /// Room for most graphs: rows that are not used cost the compiler little.
  static constexpr plan_tables::sizes guess() {
    constexpr int nodes = 2048;
    plan room;
    room.nodes.size = room.values.size = nodes;
    room.operands.size = room.attributes.size = room.instructions.size = room.letters.size = 4 * nodes;
    room.orderings.size = room.stocks.size = room.regions.size = nodes / 8;
    room.inputs.size = room.states.size = room.output_names.size = nodes / 8;
    return plan_tables::sizes_of(room);
  }
};

template <class Kernel, int Count>
struct stock_of {
  std::optional<Kernel> slots[Count];  // NOLINT(*-avoid-c-arrays)
};

template <class Kernel, int Count>
constexpr const Kernel& from_stock(const stock_of<Kernel, Count>& stock, int position) {
  return *stock.slots[position];  // NOLINT(*-unchecked-optional-access): the compiler evaluates it
}

template <class Source, class... Stocks>
struct stockroom : Stocks... {
  constexpr stockroom() {
    [](auto... shelves) {
      any_shelf* const all[]{&shelves...};  // NOLINT(*-avoid-c-arrays)
      traced<Source>::make(all);
    }(shelf{static_cast<Stocks&>(*this).slots}...);
  }
};

template <class Source, int... K>
auto stockroom_for(std::integer_sequence<int, K...>) -> stockroom<
    Source, stock_of<described<plan_of<traced<Source>>.stocks[K].type>, plan_of<traced<Source>>.stocks[K].count>...>;

/// Every kernel object with captures that the body made.
template <class Source>
inline constexpr decltype(stockroom_for<Source>(std::make_integer_sequence<int, plan_of<traced<Source>>.stocks.size>{}))
    kernels_of;  // kernels capture only constants: not a qv::value, nor a container

template <class Source, class Kernel, int Position>
struct stocked_kernel {
  static constexpr Kernel kernel = from_stock<Kernel>(kernels_of<Source>, Position);
  QUIVER_INLINE static constexpr const Kernel& get() { return kernel; }
};

/// The `Program` of actors/.
template <class Source, execution Mode = execution{}>
struct program {
  static constexpr const detail::plan& plan = plan_of<traced<Source>, Mode>;

  template <class Kernel, int Position>
  using stocked = stocked_kernel<Source, Kernel, Position>;
};

template <class Source>
struct programs {
  template <auto Mode>
  using in = program<Source, Mode>;
};

template <class Program>
inline constexpr auto fault_of = text<std::size_t{Program::plan.fault.size}>{}
                                 << std::string_view{Program::plan.fault.data, Program::plan.fault.size};

}  // namespace quiver::detail::inline QUIVER_ISA
