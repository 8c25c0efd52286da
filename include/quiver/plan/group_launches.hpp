#pragma once

#include <algorithm>
#include <functional>
#include <tuple>
#include <utility>

#include <quiver/core/platform.hpp>
#include <quiver/plan/merge.hpp>
#include <quiver/plan/reorder.hpp>
#include <quiver/plan/side_by_side.hpp>

// Parallel fusion on a device: which kernels share a launch.

namespace quiver::detail::inline QUIVER_ISA {

/// What one launch may have.
struct launch_limits {
  int operands = 0;
  index shared_bytes = 0;
  index registers = 0;  ///< of all a block's threads
};

/// What a node's kernel takes of that. The members of a launch take turns in its shared memory and its registers.
struct launch_needs {
  const char* refusal = nullptr;  ///< why it must have a launch of its own
  index blocks = 1;
  int threads = 1;
  int operands = 0;
  index shared_bytes = 0;  ///< with any, it needs a block of just its own threads
  index registers = 0;     ///< for each thread
  double slots = 1;        ///< see `fusion_member`
  int least_members = 2;   ///< of a group that is worth leaving its neighbours for
};

using needs_finder = std::function<launch_needs(const node&)>;

class launch_grouper {
 public:
  launch_grouper(plan& p, const launch_limits& limits, const needs_finder& needs_of) : p_(p), limits_(limits) {
    const ids levels = levels_of(p);
    for (const id current : p.order) {
      const node& n = p.nodes[current];
      if (n.region < run_region || n.op < opcode::map || n.traits.cost == 0) continue;
      const workload work = workload_of(p.tuned.costs, p, n);
      all_.push({current, n.region, levels[current], p.tuned.costs.nanoseconds(work), work});
    }
    std::ranges::sort(all_, {},
                      [](const candidate& one) { return std::tuple{one.region, one.level, one.time, -one.node}; });
    each_level([&](rows level) {
      for (int k = level.first; k < level.first + level.count; ++k) {
        const node& n = p.nodes[all_[k].node];
        all_[k].needs = n.traits.fallible    ? launch_needs{"it can fail"}
                        : !is_function(p, n) ? launch_needs{"a control arrow holds it"}
                                             : needs_of(n);
      }
    });
  }

  /// Members are all alive at once, and so is all that they need. If that is too much, it tries smaller groups.
  void run() {
    const ids written = p_.order;
    const double most = static_cast<double>(peak_bytes(p_)) + p_.tuned.costs.most_extra_bytes;
    for (most_bytes_ = p_.tuned.costs.most_extra_bytes;; most_bytes_ /= 4) {
      fused_ = false;
      each_level([&](rows level) { divide(level); });
      if (!fused_) return;
      bring_groups_together(p_);
      if (static_cast<double>(peak_bytes(p_)) <= most) return;
      for (const group_member& one : p_.members) p_.nodes[one.node].group = none;
      p_.groups.size = p_.members.size = 0;
      p_.order = written;
    }
  }

 private:
  struct candidate {
    id node = none;
    id region = none;
    int level = 0;
    double time = 0;
    workload work{};
    launch_needs needs{};
  };

  /// What some members take together.
  struct totals {
    int operands = 0;
    int threads = 0;
    int fixed_threads = 0;
    index registers = 0;
    double bytes = 0;
  };

  /// Visits those with several candidates.
  void each_level(const auto& visit) const {
    for (int first = 0, end = 0; first < all_.size; first = end) {
      while (end < all_.size && all_[end].region == all_[first].region && all_[end].level == all_[first].level) ++end;
      if (end - first > 1) visit(rows{first, end - first});
    }
  }

  /// Adds a member, or says which limit that would break.
  const char* admit(totals& group, const candidate& one) const {
    const launch_needs& own = one.needs;
    totals more{group.operands + own.operands, std::max(group.threads, own.threads),
                own.shared_bytes > 0 ? own.threads : group.fixed_threads, std::max(group.registers, own.registers),
                group.bytes + static_cast<double>(p_.output_type(p_.nodes[one.node]).bytes())};
    if (more.operands > limits_.operands) return "a launch cannot have that many arguments";
    if (own.shared_bytes > limits_.shared_bytes) return "a block cannot have that much shared memory";
    if (group.fixed_threads != 0 && more.fixed_threads != group.fixed_threads) return "it needs blocks of another size";
    if (more.registers * std::max(more.threads, more.fixed_threads) > limits_.registers)
      return "a block cannot have that many registers";
    if (more.bytes > most_bytes_) return "it could add too much to the peak of memory";
    group = more;
    return nullptr;
  }

  /// Cuts a level, whose smallest nodes are first, wherever a limit is reached.
  void divide(rows level) {
    table<candidate> open;
    totals group;
    const char* cut = nullptr;
    for (const candidate& one : all_[level]) {
      totals alone;
      if (const char* const cause = one.needs.refusal != nullptr ? one.needs.refusal : admit(alone, one)) {
        refuse_fusion(p_, fusion_form::launch, {one.node}, cause);
        continue;
      }
      if (const char* const limit = admit(group, one)) {
        settle(std::exchange(open, {}), cut = limit);
        group = alone;
      }
      open.push(one);
    }
    settle(open, cut != nullptr ? cut : "nothing else on its level can share a launch");
  }

  void settle(list<candidate> some, const char* why_alone) {
    if (some.size == 1) refuse_fusion(p_, fusion_form::launch, {some[0].node}, why_alone);
    if (some.size > 1) weigh(some);
  }

  /// If the whole is refused, its halves may still gain. Returns whether anything is fused.
  bool weigh(list<candidate> some) {  // NOLINT(misc-no-recursion): by halves
    ids nodes;
    table<fusion_member> members;
    for (int k = some.size - 1; k >= 0; --k) {  // the longest start first
      nodes.push(some[k].node);
      members.push({.alone = some[k].work, .blocks = some[k].needs.blocks, .slots = some[k].needs.slots});
    }
    if (std::ranges::all_of(some, [&](const candidate& one) { return some.size < one.needs.least_members; }))
      return refuse_fusion(p_, fusion_form::launch, nodes, "so few do better beside the kernels that they follow"),
             false;
    const int number = p_.groups.size;
    if (weigh_fusion(p_, p_.tuned.costs, fusion_form::launch, nodes, members)) {
      for (const id one : nodes) p_.nodes[one].group = number;
      return fused_ = true;
    }
    if (some.size < 3) return false;
    const int noted = p_.members.size;
    const int half = (some.size + 1) / 2;
    const bool smaller = weigh({some.data, half});
    if ((some.size - half > 1 && weigh({some.data + half, some.size - half})) || smaller) return true;
    p_.groups.size = number + 1;
    p_.members.size = noted;
    return false;
  }

  plan& p_;  // NOLINT(*-ref-data-members)
  launch_limits limits_;
  table<candidate> all_;
  double most_bytes_ = 0;  ///< of one group's results
  bool fused_ = false;
};

/// Gives nodes their `group`, and has each group's follow one another. The graph must not be scheduled again.
inline void group_launches(plan& p, const launch_limits& limits, const needs_finder& needs_of) {
  if (p.tuned.parallel_fusion && !p.failed()) launch_grouper{p, limits, needs_of}.run();
}

}  // namespace quiver::detail::inline QUIVER_ISA
