#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/exec/lookout.hpp>
#include <quiver/exec/patience.hpp>
#include <quiver/exec/pool.hpp>

namespace quiver::detail::inline QUIVER_ISA {

/// Passes numbered steps through a row of stages. A stage takes them in order, on one thread at a time, and only counts
/// those that it has finished. A thread takes all that wait at a stage, so a backlog costs less for each step.
///
/// Tiny stages are fastest on one thread, but look slow while several share them. So helpers work in stints, and
/// between those they all stand back, to see how the callers do alone.
class stage_executor {
 public:
  /// Carries out one stage for the steps from `done` up to `end`, and releases each into `done`.
  using runner = void (*)(void* context, std::size_t stage, std::atomic<std::int64_t>& done, std::int64_t end) noexcept;

  stage_executor(pool& workers, std::size_t stages, runner run, void* context)
      : stages_(stages + 1),
        run_(run),
        context_(context),
        wanted_(std::min(static_cast<int>(stages), workers.threads() - 1)),
        offer_(workers, *this, false) {}

  stage_executor(const stage_executor&) = delete;
  stage_executor(stage_executor&&) = delete;
  stage_executor& operator=(const stage_executor&) = delete;
  stage_executor& operator=(stage_executor&&) = delete;
  ~stage_executor() { ending_.store(true, std::memory_order_relaxed); }

  /// Lets the steps before `end` in. One thread at a time may call it.
  void admit(std::int64_t end) {
    stages_.front().done.store(end, std::memory_order_release);
    invite();
  }

  [[nodiscard]] std::int64_t admitted() const { return stages_.front().done.load(std::memory_order_acquire); }
  [[nodiscard]] std::int64_t finished() const { return stages_.back().done.load(std::memory_order_acquire); }

  /// Works on the stages, or waits for other threads' work, until `condition()` holds.
  void work_until(const auto& condition) {
    for (patience waiting; !condition();) rest_unless(advance(), waiting);
  }

  /// Makes sure that somebody is working, even if it must be the caller.
  void prod() {
    if (offer_.open()) return invite();
    while (advance() > 0) {
    }
  }

  void help() {
    present_.fetch_add(1, std::memory_order_relaxed);
    for (patience waiting; !ending_.load(std::memory_order_relaxed);) {
      if (const clock::time_point end = stint_end_.load(std::memory_order_relaxed); clock::now() > end) stand_back(end);
      const std::int64_t steps_run = advance();
      if (steps_run == 0 && waiting.exhausted()) break;
      rest_unless(steps_run, waiting);
    }
    present_.fetch_sub(1, std::memory_order_relaxed);
  }

 private:
  using clock = std::chrono::steady_clock;
  static constexpr clock::duration shortest_stint = std::chrono::microseconds{1};

  struct stage {
    alignas(line_bytes) std::atomic<std::int64_t> done;
    alignas(line_bytes) std::atomic<bool> held;
  };

  void invite() const {
    if (present_.load(std::memory_order_relaxed) < wanted_) [[unlikely]]
      offer_.invite(wanted_);
  }

  /// Watches until a helper finds that help is wanted. Each stint that follows a slow pace is longer than the last.
  void stand_back(clock::time_point ended) {
    using namespace std::chrono_literals;
    const auto steps_passed = [&] {
      std::int64_t sum = 0;
      for (const stage& one : stages_) sum += one.done.load(std::memory_order_relaxed);
      return sum;
    };
    const auto over = [&] { return stint_end_.load(std::memory_order_relaxed) != ended; };
    const bool was_brisk = lookout{.first_look = 1us, .rarest_look = 32us, .grace = 32us}.watch(steps_passed, over);
    const clock::duration longer = std::min<clock::duration>(4 * stint_.load(std::memory_order_relaxed), 2ms);
    const clock::duration stint = was_brisk ? shortest_stint : longer;
    if (stint_end_.compare_exchange_strong(ended, clock::now() + stint, std::memory_order_relaxed))
      stint_.store(stint, std::memory_order_relaxed);
  }

  void rest_unless(std::int64_t steps_run, patience& waiting) {
    if (steps_run > 0) {
      waiting.reset();
    } else {
      offer_.idle(waiting);
    }
  }

  /// Runs the last stage that has work and no thread, as that frees a place soonest. Returns how many steps it took.
  std::int64_t advance() {
    for (std::size_t k = stages_.size() - 1; k > 0; --k) {
      stage& own = stages_[k];
      const auto ready = [&] { return stages_[k - 1].done.load(std::memory_order_acquire); };
      if (ready() <= own.done.load(std::memory_order_relaxed) || own.held.load(std::memory_order_relaxed) ||
          own.held.exchange(true, std::memory_order_acquire)) {
        continue;
      }
      const std::int64_t first = own.done.load(std::memory_order_relaxed);
      const std::int64_t end = ready();
      run_(context_, k - 1, own.done, end);
      own.held.store(false, std::memory_order_release);
      return end - first;
    }
    return 0;
  }

  std::vector<stage> stages_;  ///< the first only counts what is admitted
  runner run_;
  void* context_;
  int wanted_;  ///< helpers
  std::atomic<int> present_;
  alignas(line_bytes) std::atomic<clock::time_point> stint_end_;
  std::atomic<clock::duration> stint_{shortest_stint};
  std::atomic<bool> ending_;  ///< a helper that finds other threads' loops to share would otherwise never leave
  alignas(line_bytes) posting offer_;
};

}  // namespace quiver::detail::inline QUIVER_ISA
