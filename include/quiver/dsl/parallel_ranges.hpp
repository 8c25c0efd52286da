#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include <quiver/actors/parallel_engine.hpp>
#include <quiver/dsl/deferral.hpp>
#include <quiver/exec/fork_join.hpp>

// Nodes of a run-time graph that share a loop among the pool's threads. An exception fails the run.

namespace quiver::detail::inline QUIVER_ISA::rt {

/// A loop is cut into as many parts whatever the threads, so that a reduction's result does not depend on them.
constexpr int parts_of(index count) { return static_cast<int>(std::clamp<index>(count, 0, 256)); }

/// Calls `visit(part, range)` for each part of `count` turns.
result<> for_each_part(const activation& now, index count, const auto& visit) {
  const int parts = parts_of(count);
  earliest_failure failed;
  const auto one = [&](int part) {
    const auto start = [&](index k) { return (count / parts * k) + std::min(k, count % parts); };
    activation own = now.beside();
    if (failed.step() < part || own.guard([&] { return visit(part, work_range{start(part), start(part + 1)}), true; }))
      return;
    failed.offer(*std::move(own.failed), part);  // NOLINT(*-unchecked-optional-access)
  };
  if (now.workers != nullptr) {
    fork_join(*now.workers, parts, one);
  } else {
    for (int part = 0; part < parts; ++part) one(part);
  }
  return failed.happened() ? failed.cause.take() : result<>{};
}

template <class Returned, class... Parameters>
auto parameter_types(std::function<Returned(Parameters...)>) -> std::tuple<std::remove_cvref_t<Parameters>...>;

/// `Range`, or by default a vector of what `F` takes last.
template <class Range, class F, class Types = decltype(parameter_types(std::function{std::declval<F>()}))>
using range_for = std::conditional_t<std::is_void_v<Range>,
                                     std::vector<std::tuple_element_t<std::tuple_size_v<Types> - 1, Types>>, Range>;

}  // namespace quiver::detail::inline QUIVER_ISA::rt

namespace quiver::inline QUIVER_ISA::runtime {

/// Calls `f(i)` for each `i` from 0 up to `count`, an int64.
auto parallel_for(value count, auto f, location where = {}) {
  const auto loop = [f](detail::rt::activation& now, std::int64_t turns) {
    return detail::rt::for_each_part(now, turns, [&](int /*part*/, detail::work_range<> work) {
      for (std::int64_t i = work.begin; i < work.end; ++i) f(i);
    });
  };
  return detail::apply_at(where, loop, count).named("parallel_for");
}

/// A `std::vector` of `f(x)` for each `x` of `range`, which holds a `Range` with random access: by default a vector.
template <class Range = void, class F>
value parallel_map(value range, F f, location where = {}) {
  using from = detail::rt::range_for<Range, F>;
  using item = std::remove_cvref_t<decltype(f(*std::begin(std::declval<const from&>())))>;
  static_assert(!std::is_same_v<item, bool>, "quiver: threads cannot share a std::vector<bool>; map to char");
  const auto loop = [f](detail::rt::activation& now, const from& all) -> result<std::vector<item>> {
    std::vector<item> mapped(std::size(all));
    const result<> done = detail::rt::for_each_part(now, std::ssize(all), [&](int /*part*/, detail::work_range<> work) {
      std::transform(std::begin(all) + work.begin, std::begin(all) + work.end, mapped.begin() + work.begin,
                     std::cref(f));
    });
    if (!done) return done.error();
    return mapped;
  };
  return detail::apply_at(where, loop, range).named("parallel_map");
}

/// Combines `initial` and the items of `range`, in order, with an associative `f(a, b)`. How they are grouped depends
/// only on their number, so rounding is the same on any threads.
template <class Range = void, class T, class F>
value parallel_reduce(value range, T initial, F f, location where = {}) {
  const auto loop = [initial = std::move(initial), f](detail::rt::activation& now,
                                                      const detail::rt::range_for<Range, F>& all) -> result<T> {
    std::vector<std::optional<T>> totals(static_cast<std::size_t>(detail::rt::parts_of(std::ssize(all))));
    const result<> done = detail::rt::for_each_part(now, std::ssize(all), [&](int part, detail::work_range<> work) {
      T total(std::begin(all)[work.begin]);
      for (auto i = work.begin + 1; i < work.end; ++i) total = f(std::move(total), std::begin(all)[i]);
      totals[static_cast<std::size_t>(part)] = std::move(total);
    });
    if (!done) return done.error();
    T total = initial;
    for (std::optional<T>& part : totals)
      total = f(std::move(total), *std::move(part));  // NOLINT(*-unchecked-optional-access)
    return total;
  };
  return detail::apply_at(where, loop, range).named("parallel_reduce");
}

}  // namespace quiver::inline QUIVER_ISA::runtime
