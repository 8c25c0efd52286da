#pragma once

#include <atomic>
#include <limits>
#include <span>

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>

// What an executor knows of a graph: numbered tasks, and which of them wait for which.

namespace quiver::detail::inline QUIVER_ISA {

/// Task `after` starts only when task `before`, whose number is lower, has ended.
struct signal {
  int before = 0;
  int after = 0;
};

struct task_graph {
  std::span<const int> lanes;       ///< for each task. Those of one lane run in the order of their numbers
  std::span<const signal> signals;  ///< sorted by `after`
};

/// How far one thread has come through the tasks, in the order of their numbers, until another interrupts it.
class alignas(line_bytes) solo {
 public:
  explicit solo(bool interrupted) : state_(interrupted ? interruption : 0) {}

  /// Called after each task. Returns whether to go on.
  QUIVER_INLINE bool advance() { return state_.fetch_add(1, std::memory_order_release) >= 0; }

  /// Returns how many tasks had ended, and the next is the last to run. Returns less than 0 if it was not the first.
  int interrupt() { return state_.fetch_or(interruption, std::memory_order_acquire); }

  [[nodiscard]] bool interrupted() const { return state_.load(std::memory_order_relaxed) < 0; }
  [[nodiscard]] int ended() const { return state_.load(std::memory_order_relaxed) & ~interruption; }

 private:
  static constexpr int interruption = std::numeric_limits<int>::min();

  std::atomic<int> state_;
};

/// Carries out tasks by number.
struct task_runner {
  void (*run)(void* context, int task) noexcept = nullptr;
  void* context = nullptr;

  /// Optional. Runs the tasks from the first on, while `progress.advance()` allows, and returns whether it always did.
  /// It can call them directly, where `run` has a branch with more targets than a processor predicts.
  bool (*run_in_order)(void* context, solo& progress) noexcept = nullptr;

  void operator()(int task) const { run(context, task); }
};

}  // namespace quiver::detail::inline QUIVER_ISA
