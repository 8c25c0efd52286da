#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/exec/lookout.hpp>
#include <quiver/exec/patience.hpp>
#include <quiver/exec/pool.hpp>
#include <quiver/exec/restraint.hpp>
#include <quiver/exec/task_deque.hpp>
#include <quiver/exec/tasks.hpp>

namespace quiver::detail::inline QUIVER_ISA {

/// Runs each task when its count of signals is full. A thread goes straight on to one task that it has made ready, and
/// leaves the others in its deque for any idle thread. It ignores lanes: signals must say all.
///
/// Counting costs more than a tiny task does. So the caller begins alone, in the order of the numbers, while one helper
/// watches. If the tasks take long enough, the helper gives the signals that are owed, and the run is shared from
/// there.
class stealing_executor {
 public:
  stealing_executor(pool& workers, const task_graph& graph)
      : workers_(&workers),
        tasks_(graph.lanes.size() + 2),
        arrived_(tasks_.size()),
        seats_(static_cast<std::size_t>(workers.threads())) {
    // Two more tasks, with nothing to do, come before and after all the others.
    const int start = static_cast<int>(graph.lanes.size());
    std::vector<signal> all{graph.signals.begin(), graph.signals.end()};
    for (const signal& one : all) ++at(one.after).needed, ++at(one.before).successors;
    for (int task = 0; task < start; ++task) {
      if (at(task).needed == 0) all.push_back({start, task}), ++at(task).needed, ++at(start).successors;
      if (at(task).successors == 0) all.push_back({task, start + 1}), ++at(start + 1).needed, ++at(task).successors;
    }
    std::ranges::sort(all, {}, [](const signal& one) { return std::pair{one.before, one.after}; });
    for (const signal& one : all) successors_.push_back(one.after);
    for (int first = 0; task_info & one : tasks_) one.first = std::exchange(first, first + one.successors);
    for (seat& one : seats_) one.ready.clear(tasks_.size());
  }

  void run(task_runner runner) {
    if (count() == 0) return;
    for (seat& one : seats_) one.ready.clear(tasks_.size());
    const clock::time_point start = was_shared_ ? clock::now() : clock::time_point{};
    run_in_progress now{*this, runner, nullptr, solo{was_long_}};
    const posting offer{*workers_, now, false};
    now.offer = &offer;
    now.lead(was_long_);
    was_long_ = was_shared_ && clock::now() - start > for_sharing + (count() * long_task);
    was_shared_ = now.progress.interrupted();
  }

 private:
  using clock = std::chrono::steady_clock;
  static constexpr int no_task = task_deque::empty;
  static constexpr lookout watcher{std::chrono::nanoseconds{400}, std::chrono::microseconds{4}};
  static constexpr std::chrono::nanoseconds for_sharing{1000};
  static constexpr std::chrono::nanoseconds long_task{250};  ///< more than sharing adds to a tiny one

  struct task_info {
    int first = 0;  ///< in `successors_`
    int successors = 0;
    std::uint32_t needed = 0;
  };

  struct seat {
    task_deque ready;
    restraint caution;
    std::atomic<bool> taken;  ///< the first seat is always the caller's
  };

  task_info& at(int task) { return tasks_[static_cast<std::size_t>(task)]; }

  /// Of the graph's own tasks. It is also the number of the one before them all, and the next is that of the one after.
  [[nodiscard]] int count() const { return static_cast<int>(tasks_.size()) - 2; }

  std::span<const int> successors_of(int task) {
    return {successors_.data() + at(task).first, static_cast<std::size_t>(at(task).successors)};
  }

  /// Whether this is the last signal that `task` needs. The last one clears the count for the next run.
  bool arrive(int task) {
    const std::uint32_t needed = at(task).needed;
    if (needed == 1) return true;
    std::atomic<std::uint32_t>& arrived = arrived_[static_cast<std::size_t>(task)];
    if (arrived.fetch_add(1, std::memory_order_acq_rel) + 1 < needed) return false;
    arrived.store(0, std::memory_order_relaxed);
    return true;
  }

  struct run_in_progress {
    stealing_executor& self;  // NOLINT(*-ref-data-members)
    task_runner runner;
    const posting* offer = nullptr;
    solo progress;
    alignas(line_bytes) std::atomic<bool> finished{};

    void lead(bool at_once) {
      if (!at_once && run_alone()) return finished.store(true, std::memory_order_relaxed);
      seat& own = self.seats_.front();
      drain(own, pass_on(own, at_once ? self.count() : progress.ended() - 1));
      work(own, true);
    }

    /// Returns false if a helper has interrupted it.
    bool run_alone() {
      offer->invite(1);
      if (runner.run_in_order != nullptr) return runner.run_in_order(runner.context, progress);
      for (int task = 0, end = self.count(); task < end; ++task) {
        runner(task);
        if (!progress.advance()) return false;
      }
      return true;
    }

    void help() {
      for (seat& one : std::span{self.seats_}.subspan(1)) {
        if (one.taken.exchange(true, std::memory_order_acquire)) continue;
        if (!progress.interrupted()) share_when_slow(one);
        work(one, false);
        return one.taken.store(false, std::memory_order_release);
      }
    }

    void share_when_slow(seat& own) {
      const auto over = [&] { return finished.load(std::memory_order_relaxed); };
      watcher.watch([&] { return progress.ended(); }, over);
      const int running = over() ? no_task : progress.interrupt();
      if (running < 0 || running == self.count()) return;

      const auto signal_for = [&](int ended) {
        for (const int successor : self.successors_of(ended)) {
          if (successor > running && self.arrive(successor)) own.ready.push(successor);
        }
      };
      signal_for(self.count());
      for (int ended = 0; ended < running; ++ended) signal_for(ended);
      if (const int first = own.ready.pop(); first != no_task) {
        invite_all();
        drain(own, first);
      }
    }

    /// The caller stays to the end. A helper leaves when it runs out of patience, and is invited again with new work.
    void work(seat& own, bool is_caller) {
      for (patience waiting; !finished.load(std::memory_order_acquire) && (is_caller || !waiting.exhausted());) {
        if (const int stolen = steal(own); stolen != no_task) {
          own.caution.take([&] { return drain(own, stolen); },
                           [&] { return finished.load(std::memory_order_relaxed); });
          waiting.reset();
        } else {
          offer->idle(waiting);
        }
      }
    }

    int steal(const seat& own) {
      const std::size_t count = self.seats_.size();
      const auto first = static_cast<std::size_t>(&own - self.seats_.data());
      for (std::size_t k = first + 1; k < first + count; ++k) {
        if (const int task = self.seats_[k < count ? k : k - count].ready.steal(); task != no_task) return task;
      }
      return no_task;
    }

    void invite_all() const { offer->invite(static_cast<int>(self.seats_.size()) - 1); }

    /// Gives the signals of a task that has ended, and returns the one to run next.
    int pass_on(seat& own, int ended) {
      int next = no_task;
      bool spare = false;
      for (const int successor : self.successors_of(ended)) {
        if (!self.arrive(successor)) continue;
        if (next == no_task) {
          next = successor;
        } else {
          own.ready.push(successor);
          spare = true;
        }
      }
      if (spare || next == no_task) invite_all();
      return next != no_task ? next : own.ready.pop();
    }

    /// Runs `task`, and all that becomes ready and is not stolen. Returns how many tasks that was.
    int drain(seat& own, int task) {
      const int end = self.count() + 1;
      int count = 0;
      for (; task != no_task && task != end; task = pass_on(own, task), ++count) runner(task);
      if (task == end) finished.store(true, std::memory_order_release);
      return count;
    }
  };

  pool* workers_;
  std::vector<task_info> tasks_;
  std::vector<int> successors_;
  std::vector<std::atomic<std::uint32_t>> arrived_;
  std::vector<seat> seats_;
  bool was_shared_ = false;
  bool was_long_ = false;  ///< so the next run is shared from the start, as watching it would only delay the helpers
};

}  // namespace quiver::detail::inline QUIVER_ISA
