#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include <quiver/backends/cuda/contest.hpp>
#include <quiver/backends/cuda/join.hpp>

namespace quiver::detail::inline QUIVER_ISA::cu {

/// From a plan's steps to tasks whose kernels are loaded.
class task_writer {
 public:
  task_writer(calls& call, const graph& g, compiler& kernels, contest& heavy)
      : call_(call), g_(g), kernels_(kernels), heavy_(heavy) {}

  std::vector<task> tasks_of(const std::vector<rt::device_step>& steps) {
    std::vector<task> all;
    std::vector<int> positions;  // of each step's task
    for (const rt::device_step& step : steps) {
      task next = task_of(step);
      for (const int other : step.after) next.after.push_back(positions[static_cast<std::size_t>(other)]);
      append(all, std::move(next), std::erase(next.after, std::ssize(all) - 1) > 0);
      positions.push_back(static_cast<int>(all.size()) - 1);
    }
    std::vector<action*> unloaded;
    finish(all, unloaded);
    kernels_.load(call_, unloaded);
    return all;
  }

 private:
  static bool is_small(const task& one) { return !one.condition && std::ranges::all_of(one.work, is_one_block); }

  /// A small task that `follows` another becomes part of it, so that their kernels can be joined.
  static void append(std::vector<task>& all, task&& next, bool follows = true) {
    if (all.empty() || !follows || !is_small(next) || !is_small(all.back())) {
      if (follows && !all.empty()) next.after.push_back(static_cast<int>(all.size()) - 1);
      return all.push_back(std::move(next));
    }
    std::ranges::move(next.work, std::back_inserter(all.back().work));
    std::ranges::copy(next.after, std::back_inserter(all.back().after));
  }

  task task_of(const rt::device_step& step) {  // NOLINT(misc-no-recursion): by nesting
    if (step.kind == rt::device_action::branch) return branch_of(step);
    if (step.kind == rt::device_action::loop) return loop_of(step);
    if (std::optional<task> chosen = heavy_.task_for(call_, g_, step)) return *std::move(chosen);
    task made;
    for (generator::launch& one : generator::launches_of(kernels_.dialect, g_, step))
      made.work.push_back({std::move(one)});
    return made;
  }

  std::vector<task> region_of(const std::vector<rt::device_step>& steps) {  // NOLINT(misc-no-recursion)
    std::vector<task> all;
    for (const rt::device_step& step : steps) append(all, task_of(step));
    return all;
  }

  task branch_of(const rt::device_step& step) {  // NOLINT(misc-no-recursion)
    task made{.condition = step.status ? CU_GRAPH_COND_TYPE_SWITCH : CU_GRAPH_COND_TYPE_IF};
    made.regions.push_back({task{{decision_of(step)}}});
    for (const std::vector<rt::device_step>& steps : step.regions) made.regions.push_back(region_of(steps));
    return made;
  }

  /// A WHILE node only reads its value, so the test comes before it, and again at the end of its body.
  task loop_of(const rt::device_step& step) {  // NOLINT(misc-no-recursion)
    std::vector<task> test = region_of(step.regions[0]);
    append(test, {{decision_of(step)}});
    std::vector<task> body = region_of(step.regions[1]);
    for (task one : test) append(body, std::move(one));
    return {.condition = CU_GRAPH_COND_TYPE_WHILE, .regions = {std::move(test), std::move(body)}};
  }

  void finish(std::vector<task>& all, std::vector<action*>& unloaded) const {  // NOLINT(misc-no-recursion)
    for (task& one : all) {
      one.work = joined(kernels_.dialect, std::move(one.work));
      for (action& each : one.work) {
        if (!each.library && each.function == nullptr) unloaded.push_back(&each);
      }
      for (std::vector<task>& region : one.regions) finish(region, unloaded);
    }
  }

  calls& call_;        // NOLINT(*-ref-data-members)
  const graph& g_;     // NOLINT(*-ref-data-members)
  compiler& kernels_;  // NOLINT(*-ref-data-members)
  contest& heavy_;     // NOLINT(*-ref-data-members)
};

inline index workspace_bytes_of(const task& one) {  // NOLINT(misc-no-recursion): by nesting
  index bytes = workspace_bytes_of(one.work);
  for (const std::vector<task>& region : one.regions) {
    for (const task& inner : region) bytes = std::max(bytes, workspace_bytes_of(inner));
  }
  return bytes;
}

/// Lays out the tasks' workspaces from `start`, and returns their end. Two share one only if one waits for the other.
inline index place_workspaces(std::vector<task>& all, index start) {
  struct slot {
    int last_user = 0;
    index bytes = 0;
    std::vector<task*> users{};
  };
  std::vector<slot> slots;
  std::vector<std::vector<int>> waited_for;  // by each task, the latest user of each slot that it comes after or is
  for (task& one : all) {
    std::vector<int> latest(slots.size(), none);
    for (const int other : one.after) {
      const std::vector<int>& theirs = waited_for[static_cast<std::size_t>(other)];
      std::ranges::transform(theirs, latest, latest.begin(), [](int a, int b) { return std::max(a, b); });
    }
    if (const index bytes = workspace_bytes_of(one); bytes > 0) {
      std::size_t k = 0;
      while (k < slots.size() && latest[k] != slots[k].last_user) ++k;
      if (k == slots.size()) slots.emplace_back(), latest.emplace_back();
      latest[k] = slots[k].last_user = static_cast<int>(waited_for.size());
      slots[k].bytes = std::max(slots[k].bytes, bytes);
      slots[k].users.push_back(&one);
    }
    waited_for.push_back(std::move(latest));
  }
  for (const slot& each : slots) {
    start = round_up(start, workspace_alignment);
    for (task* const user : each.users) user->workspace_at = start;
    start += each.bytes;
  }
  return start;
}

}  // namespace quiver::detail::inline QUIVER_ISA::cu
