#pragma once

#include <algorithm>
#include <utility>

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/plan/cost.hpp>
#include <quiver/plan/plan.hpp>

namespace quiver::detail::inline QUIVER_ISA {

/// The partial order of a run. Its units are the steps of the run's own region, by position; a branch or a loop is one
/// unit with all inside it. Beside the arrows, it orders what shares a buffer, and puts changes to the state after all
/// that can fail.
class dependencies {
 public:
  ids units;           ///< each one's step
  ids unit_of;         ///< for each step of the run
  table<index> costs;  ///< in nanoseconds
  ids successor_counts;
  ids first_users;  ///< for each buffer
  /// For each unit: how many of the first units have surely ended when it starts, in any order that threads take. This
  /// knows only of the units that all earlier ones lead to, as at the end of a network's block.
  ids ended;
  index signal_nanoseconds;

  constexpr explicit dependencies(const plan& p)
      : units(p.links[p.region_steps[run_region]]),
        unit_of(p.steps.size, none),
        costs(units.size, 0),
        successor_counts(units.size, 0),
        first_users(p.buffers.size, none),
        ended(units.size, 0),
        signal_nanoseconds(static_cast<index>(p.tuned.costs.block_nanoseconds)),
        p_(p),
        writers_(p.buffers.size, none),
        readers_(p.buffers.size, none),
        awaited_by_(units.size, none) {
    for (int s = p.first_run_step(); unit_ < units.size; ++unit_) {
      const int first = sources_.size;
      for (; s <= units.data[unit_]; ++s) visit(s);
      if (p.steps.data[s - 1].fallible) fallible_.push(unit_);
      before_.push({first, sources_.size - first});
      if (loose_ends_++ == 0) ended.data[unit_] = unit_;
    }
  }

  [[nodiscard]] constexpr list<int> before(int unit) const { return sources_[before_.data[unit]]; }

 private:
  struct reading {
    int unit = none;
    int earlier = none;
  };

  constexpr void wait_for(int other) {
    if (other == none || other == unit_ || awaited_by_.data[other] == unit_) return;
    awaited_by_.data[other] = unit_;
    if (successor_counts.data[other]++ == 0) --loose_ends_;
    const int known = ended.data[other] == other ? other + 1 : ended.data[other];
    ended.data[unit_] = std::max(ended.data[unit_], known);
    sources_.push(other);
  }

  constexpr void visit(int number) {
    const step& s = p_.steps.data[number];
    unit_of.data[number] = unit_;
    costs.data[unit_] += nanoseconds_of(p_, s);
    for (int k = 0; k < s.waits.count; ++k) wait_for(unit_of.data[p_.links.data[s.waits.first + k]]);
    for (int k = 0; k < s.inputs.count; ++k) {
      const endpoint& end = p_.endpoints.data[s.inputs.first + k];
      if (first_users.data[end.buffer] == none) first_users.data[end.buffer] = unit_;
      if (end.from != outside) wait_for(unit_of.data[end.from]);
      if ((end.moves && p_.type(end.value).managed()) || s.kind == step_kind::release) {
        write(end.buffer, true);
      } else {
        wait_for(writers_.data[end.buffer]);
        readers_.data[end.buffer] = readings_.push({unit_, readers_.data[end.buffer]});
      }
    }
    const bool lasts = p_.nodes.data[s.node].traits.in_place != overwrite::spare_part;
    for (int k = 0; k < s.outputs.count; ++k) write(p_.endpoints.data[s.outputs.first + k].buffer, lasts);
  }

  constexpr void write(id b, bool lasts) {
    if (first_users.data[b] == none) first_users.data[b] = unit_;
    wait_for(std::exchange(writers_.data[b], unit_));
    for (int r = std::exchange(readers_.data[b], none); r != none; r = readings_.data[r].earlier)
      wait_for(readings_.data[r].unit);
    if (!lasts || p_.buffers.data[b].at.in != space::state || fallible_.size == 0) return;
    // The first change waits for them all, and stands for them from then on.
    for (const int other : fallible_) wait_for(other);
    if (fallible_.size > 1) fallible_ = {unit_};
  }

  const plan& p_;
  int unit_ = 0;
  int loose_ends_ = 0;  ///< units that nothing waits for yet
  table<rows> before_;
  ids sources_;
  ids writers_;  ///< for each buffer: the latest unit to write it
  ids readers_;  ///< for each buffer: the latest of the `readings_` since then
  table<reading> readings_;
  ids awaited_by_;
  ids fallible_;
};

}  // namespace quiver::detail::inline QUIVER_ISA
