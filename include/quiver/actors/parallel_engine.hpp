#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include <quiver/actors/execute.hpp>
#include <quiver/actors/watch.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/exec/lane_executor.hpp>
#include <quiver/exec/message_check.hpp>
#include <quiver/exec/pool.hpp>
#include <quiver/exec/split.hpp>
#include <quiver/exec/stealing_executor.hpp>
#include <quiver/exec/tasks.hpp>

namespace quiver::detail::inline QUIVER_ISA {

/// A frame's context in a run on a pool.
template <class Watchers>
struct pooled : watched<Watchers> {
  pool* workers = nullptr;

  void split(index count, index grain, const auto& visit) const { detail::split(*workers, count, grain, visit); }
};

/// Keeps the failure that a serial run would have met. Tasks that start after its step are skipped, and those before
/// it still run, as one of them may fail too.
class earliest_failure {
 public:
  failure cause;

  [[nodiscard]] int step() const { return step_.load(std::memory_order_relaxed); }
  [[nodiscard]] bool happened() const { return step() != never; }

  QUIVER_COLD void offer(error found, int at) noexcept {
    for (patience waiting; busy_.exchange(true, std::memory_order_acquire);) waiting.wait();
    if (at < step()) {
      if (happened()) cause.take();
      cause.set(std::move(found));
      step_.store(at, std::memory_order_relaxed);
    }
    busy_.store(false, std::memory_order_release);
  }

 private:
  static constexpr int never = std::numeric_limits<int>::max();

  std::atomic<int> step_{never};
  std::atomic<bool> busy_;
};

/// One run, as its tasks see it. Each task is a function, with its steps inlined and its small values in registers.
template <class Program, class Frame>
struct shared_run {
  Frame common;
  message_check<>* messages;
  std::int64_t number;  ///< counting this engine's runs
  earliest_failure failed{};

  static void run(void* self, int task) noexcept {
    static constexpr auto all = functions(std::make_integer_sequence<int, tasks>{});
    all[static_cast<std::size_t>(task)](*static_cast<shared_run*>(self));
  }

  static bool run_in_order(void* self, solo& progress) noexcept {
    return [&]<int... G>(std::integer_sequence<int, G...>) {
      return (run_group<G * group>(*static_cast<shared_run*>(self), progress,
                                   std::make_integer_sequence<int, std::min(group, tasks - (G * group))>{}) &&
              ...);
    }(std::make_integer_sequence<int, divide_up(tasks, group)>{});
  }

 private:
  static constexpr int tasks = Program::plan.tasks.size;
  static constexpr int group = 128;  ///< clang folds 256 operands at most

  template <int First, int... K>
  QUIVER_NOINLINE static bool run_group(shared_run& self, solo& progress, std::integer_sequence<int, K...> /*tasks*/) {
    return ((run_task<First + K>(self), progress.advance()) && ...);
  }

  template <int Task>
  QUIVER_NOINLINE static void run_task(shared_run& self) noexcept {
    constexpr rows steps = Program::plan.tasks.data[Task].steps;
    [[maybe_unused]] constexpr int first_step = Program::plan.links.data[steps.first];
    using members = sequence<Program, steps.first, steps.count>;
    const message_check<>::firing checked{*self.messages, Task, self.number};
    auto frame = self.common.template with<Program::plan.bytes.local>(self.common.context);
    if constexpr (Program::plan.can_fail()) {
      if (self.failed.step() < first_step) return;
      failure own;
      frame.failed = &own;
      if (!fire_and_catch<members>(frame, [] {})) self.failed.offer(own.take(), frame.current);
    } else {
      members::fire(frame);
    }
  }

  template <int... K>
  static constexpr std::array<void (*)(shared_run&) noexcept, sizeof...(K)> functions(
      std::integer_sequence<int, K...> /*tasks*/) {
    return {run_task<K>...};
  }
};

/// A plan's tasks, as an executor takes them.
template <class Program>
struct tasks_of {
  static constexpr auto lanes = [] {
    std::array<int, std::size_t{Program::plan.tasks.size}> all{};
    for (int k = 0; int& lane : all) lane = Program::plan.tasks.data[k++].lane;
    return all;
  }();

  static constexpr auto signals = [] {
    std::array<signal, std::size_t{Program::plan.signals.size}> all{};
    for (const ordering* next = Program::plan.signals.data; signal & one : all) one = {next->before, next++->after};
    return all;
  }();
};

template <class Programs, class Watchers, strategy Kind, int Workers = 1>
class parallel_engine {
 public:
  using program = typename Programs::template in<Watchers::mode(Kind, Workers)>;
  static constexpr index arena_bytes = program::plan.bytes.arena;

  parallel_engine(const auto& executor, Watchers all)
      : context_{{all, 0}, &executor.workers},
        executor_(executor.workers, {tasks_of<program>::lanes, tasks_of<program>::signals}) {}

  result<> execute(const auto& run, std::int64_t sequence, const auto& succeed) {
    context_.sequence = sequence;
    using shared = shared_run<program, decltype(run.template with<0>(context_))>;
    shared now{run.template with<0>(context_), &messages_, runs_++};
    temporaries<program>::prepare(now.common);
    if constexpr (program::plan.tasks.size == 1) {
      shared::run(&now, 0);
    } else if constexpr (program::plan.tasks.size > 1 && Kind == strategy::stealing) {
      executor_.run({shared::run, &now, shared::run_in_order});
    } else if constexpr (program::plan.tasks.size > 1) {
      executor_.run({shared::run, &now});
    }
    if (program_can_fail && now.failed.happened())
      return temporaries<program>::abandon(now.common, now.failed.cause, now.failed.step());
    succeed();
    return {};
  }

 private:
  static constexpr bool program_can_fail = program::plan.can_fail();

  pooled<Watchers> context_;
  message_check<> messages_{tasks_of<program>::lanes.size(), tasks_of<program>::signals};
  std::int64_t runs_ = 0;
  std::conditional_t<Kind == strategy::lanes, lane_executor, stealing_executor> executor_;
};

}  // namespace quiver::detail::inline QUIVER_ISA
