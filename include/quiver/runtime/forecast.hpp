#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <range/v3/algorithm/all_of.hpp>

#include <quiver/runtime/machine.hpp>

namespace quiver::detail::inline QUIVER_ISA::rt {

/// Plans ahead from types alone: it follows a function as the machine would, into each branch, loop and call. A tensor
/// here has no elements unless it is a constant, and an absent datum stands for a value whose type only a run knows.
class forecast {
 public:
  using values = std::vector<datum>;

  bool complete = true;

  explicit forecast(plan_cache& plans) : plans_(plans) {}

  static datum hollow(const tensor_type& type) { return datum_access::borrow(nullptr, {type, nullptr}); }

  /// A function's results, or none if each way through it calls it again.
  result<std::optional<values>> call(const routine& f, values slots) {
    std::string key{f.name};
    key += std::to_string(f.first_site);
    for (datum& argument : slots) key += described_as(argument = general(argument)).view();
    if (const auto found = seen_.find(key); found != seen_.end()) return found->second;
    if (depth_ == deepest_call) return lost(f.outputs());

    // A call of itself counts as no way at all, and then as giving what the other ways gave.
    slots.resize(static_cast<std::size_t>(f.slots));
    ++depth_;
    seen_[key] = std::nullopt;
    outcome found = walk(*f.start, slots);
    if (found && *found) {
      const values assumed = *(seen_[key] = *found);  // NOLINT(*-unchecked-optional-access)
      if (found = walk(*f.start, slots); found) seen_[key] = *found = joined(assumed, *found);
    }
    --depth_;
    return found;
  }

 private:
  using outcome = result<std::optional<values>>;

  static constexpr int deepest_call = 8;

  static datum general(const datum& one) { return one.numeric() ? hollow(one.type()) : datum{}; }

  /// What is known of values that are `a` or `b`.
  static std::optional<values> joined(std::optional<values> a, const std::optional<values>& b) {
    if (!a || !b) return a ? a : b;
    for (std::size_t k = 0; k < a->size(); ++k) {
      const bool alike = (*a)[k].numeric() && datum_access::has_type((*b)[k], (*a)[k].type());
      (*a)[k] = alike ? general((*a)[k]) : datum{};
    }
    return a;
  }

  outcome lost(int results) {
    complete = false;
    return std::optional{values(static_cast<std::size_t>(results))};
  }

  static values operands_of(const command& own, const values& slots) {
    values found;
    for (const slot_use& one : own.operands) found.push_back(slots[static_cast<std::size_t>(one.slot)]);
    return found;
  }

  /// The results of the region that `first` is in.
  outcome walk(const command& first, values& slots) {
    const routine& f = *first.in;
    for (int position = f.position_of(first);;) {
      if (f.code[position].planned) {
        const result<subgraph_ptr> part = plans_.find(f, position, slots.data(), true);
        if (!part) return part.error();
        if (*part == nullptr) return lost(f.g.nodes[f.g.regions[f.node_at(position).region].exit].inputs.count);
        pretend(f, position, **part, slots.data());
        position = (*part)->end;
        if (!(*part)->hands_over) continue;
      }
      const command& own = f.code[position++];
      if (own.kind >= action::end_case) return std::optional{operands_of(own, slots)};
      outcome found = follow(own, slots);
      if (!found || !*found) return found;
      std::ranges::move(**found, slots.begin() + own.results.first);  // NOLINT(*-unchecked-optional-access)
    }
  }

  outcome follow(const command& own, values& slots) {
    if (own.kind == action::branch) return branch(own, slots);
    if (own.kind == action::loop) return loop(own, slots);
    if (own.callee == nullptr) return lost(own.results.count);
    return call(*own.callee, operands_of(own, slots));
  }

  static void pretend(const routine& f, int start, const subgraph& part, datum* slots) {
    for (int position = start; position < part.end; ++position) {
      if (f.node_at(position).op != opcode::input)
        std::fill_n(slots + f.code[position].results.first, f.code[position].results.count, datum{});
    }
    for (const auto& [slot, type] : part.scalars_out) slots[slot] = hollow({type, {}});
    for (const auto& [slot, type] : part.tensors_out) slots[slot] = hollow(type);
    for (const auto& [slot, value] : part.constants_out) slots[slot] = value;
    for (const auto& [from, to] : part.passed) slots[to] = slots[from];
  }

  /// A case that cannot take these shapes is no fault, as long as another can.
  outcome branch(const command& own, values& slots) {
    const datum selector = operands_of(own, slots)[0];
    const bool decided = selector.numeric() && selector.data() != nullptr;
    const result<int> taken = decided ? case_for(selector, own.by_number, std::ssize(own.regions)) : result<int>{none};
    if (!taken) return taken.error();
    std::optional<outcome> all;
    for (int k = 0; k < std::ssize(own.regions); ++k) {
      if (decided && k != *taken) continue;
      outcome one = walk(*own.regions[static_cast<std::size_t>(k)].first, slots);
      if (!all || (one && !*all)) {
        all = std::move(one);
      } else if (one) {
        all = outcome{joined(**all, *one)};
      }
    }
    return *all;  // NOLINT(*-unchecked-optional-access)
  }

  outcome loop(const command& own, values& slots) {
    for (const slot_use& carry : own.operands)
      slots[static_cast<std::size_t>(carry.slot)] = general(slots[static_cast<std::size_t>(carry.slot)]);
    const values initial = operands_of(own, slots);
    if (outcome test = walk(*own.regions[0].first, slots); !test || !*test) return test;
    const outcome next = walk(*own.regions[1].first, slots);
    const std::optional<values> both = joined(initial, next ? *next : std::nullopt);
    const bool steady = both && ranges::all_of(*both, &datum::numeric);  // or a later turn may change any of them
    return steady ? outcome{both} : lost(own.results.count);
  }

  plan_cache& plans_;  // NOLINT(*-ref-data-members)
  std::map<std::string, std::optional<values>> seen_;
  int depth_ = 0;
};

}  // namespace quiver::detail::inline QUIVER_ISA::rt
