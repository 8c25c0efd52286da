#pragma once

#include <cstdint>

#include <quiver/core/platform.hpp>
#include <quiver/ir/graph.hpp>

namespace quiver::detail::inline QUIVER_ISA {

/// Sorts nodes into sets by a key, in the order in which they come.
class like_sets {
 public:
  /// Few enough for a compiled node to have an input for each.
  static constexpr int most_members = 128;

  struct set {
    rows key{};
    id first = none;
    id last = none;
    int size = 0;
  };

  table<set> sets;
  ids set_of;  ///< for each node

  /// At most `count` nodes will be added.
  constexpr like_sets(const graph& g, int count)
      : set_of(g.nodes.size, none), next_(g.nodes.size, none), slots_((2 * count) + 1, none) {}

  constexpr void add(id n, list<index> key) {
    std::uint64_t hash = 0;
    for (int i = 0; i < key.size; ++i)
      hash = ((hash ^ (hash >> 32U)) * 0x9e3779b97f4a7c15) + static_cast<std::uint64_t>(key.data[i]);
    auto slot = static_cast<int>((hash ^ (hash >> 32U)) % static_cast<std::uint64_t>(slots_.size));
    while (slots_.data[slot] != none && !has_key(sets.data[slots_.data[slot]], key)) slot = (slot + 1) % slots_.size;
    int& found = slots_.data[slot];
    if (found == none || sets.data[found].size == most_members) found = sets.push({keys_.append(key), n});
    set& own = sets.data[set_of.data[n] = found];
    if (own.size++ > 0) next_.data[own.last] = n;
    own.last = n;
  }

  [[nodiscard]] constexpr ids members(int number) const {
    ids all;
    for (id n = sets.data[number].first; n != none; n = next_.data[n]) all.push(n);
    return all;
  }

 private:
  [[nodiscard]] constexpr bool has_key(const set& one, list<index> key) const {
    bool equal = one.key.count == key.size;
    for (int i = 0; equal && i < key.size; ++i) equal = keys_.data[one.key.first + i] == key.data[i];
    return equal;
  }

  ids next_;
  ids slots_;
  table<index> keys_;
};

/// Adds a node's expression to a key.
constexpr void add_program(table<index>& key, const graph& g, const node& n) {
  for (int i = 0; i < n.program.count; ++i) {
    const instruction& one = g.instructions.data[n.program.first + i];
    key.push(static_cast<index>(one.op) + (static_cast<index>(one.type) << 8) + (index{one.a} << 16) +
             (index{one.b} << 24) + (index{one.c} << 32));
  }
}

}  // namespace quiver::detail::inline QUIVER_ISA
