#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <thread>
#include <type_traits>
#include <vector>

#include <doctest/doctest.h>

#include <quiver/exec/lane_executor.hpp>
#include <quiver/exec/message_check.hpp>
#include <quiver/exec/pool.hpp>
#include <quiver/exec/split.hpp>
#include <quiver/exec/stage_executor.hpp>
#include <quiver/exec/stealing_executor.hpp>

#include "support/borrowed_threads.hpp"
#include "support/threads.hpp"

using quiver::detail::lane_executor;
using quiver::detail::stealing_executor;

TYPE_TO_STRING_AS("lanes", lane_executor);
TYPE_TO_STRING_AS("stealing", stealing_executor);

namespace {

namespace qv = quiver;
using namespace std::chrono_literals;
using task_body = std::function<void(int)>;

struct tasks {
  std::vector<int> lanes;
  std::vector<qv::detail::signal> signals;
};

void run(auto& executor, task_body body) {
  executor.run({[](void* context, int task) noexcept { (*static_cast<task_body*>(context))(task); }, &body});
}

/// From chains to wide graphs, with signals that repeat and lanes that are empty.
tasks random_tasks(std::mt19937& random, int most) {
  const auto below = [&](int limit) { return static_cast<int>(random() % static_cast<unsigned>(limit)); };
  const int lanes = 1 + below(9);
  const int reach = 1 + below(most);
  const int fan_in = 1 + below(5);
  tasks made;
  for (int task = 0, count = below(most + 1); task < count; ++task) {
    made.lanes.push_back(below(lanes));
    for (int k = task == 0 ? 0 : below(fan_in); k > 0; --k) {
      made.signals.push_back({task - 1 - below(std::min(task, reach)), task});
    }
  }
  return made;
}

/// Each task mixes its own last value with those of the tasks that it follows, so a task that is early, repeated or
/// left out changes the outcome. The values are not atomic: a missing memory order is a race for ThreadSanitizer.
template <class Executor>
bool agrees_with_serial(qv::pool& workers, const tasks& graph, int rounds, const task_body& also = [](int) {}) {
  const std::size_t count = graph.lanes.size();
  std::vector<std::vector<std::size_t>> follows(count);
  for (const auto [before, after] : graph.signals) {
    follows[static_cast<std::size_t>(after)].push_back(static_cast<std::size_t>(before));
  }
  for (std::size_t task = 0; std::is_same_v<Executor, lane_executor> && task < count; ++task) {
    for (std::size_t earlier = 0; earlier < task; ++earlier) {
      if (graph.lanes[earlier] == graph.lanes[task]) follows[task].push_back(earlier);
    }
  }
  const auto step = [&](std::vector<std::uint64_t>& values, std::size_t task) {
    for (const std::size_t other : follows[task]) values[task] = (values[task] * 1'000'003) + values[other];
    values[task] += task + 1;
  };

  Executor executor{workers, {graph.lanes, graph.signals}};
  std::vector<std::uint64_t> expected(count);
  std::vector<std::uint64_t> found(count);
  for (int round = 0; round < rounds && found == expected; ++round) {
    for (std::size_t task = 0; task < count; ++task) step(expected, task);
    run(executor, [&](int task) {
      also(task);
      // Now and then a task gives its core away, or lasts until helpers have left.
      if ((task + round) % 16 == 0) std::this_thread::yield();
      if (round == 1 && task == 5) std::this_thread::sleep_for(500us);
      step(found, static_cast<std::size_t>(task));
    });
  }
  return found == expected;
}

template <class Executor>
bool random_graphs_agree(qv::pool& workers, int seed, int graphs, const task_body& also = [](int) {}) {
  std::mt19937 random{static_cast<unsigned>(seed)};
  for (; graphs > 0; --graphs) {
    if (!agrees_with_serial<Executor>(workers, random_tasks(random, 60), 8, also)) return false;
  }
  return true;
}

TEST_CASE_TEMPLATE("random graphs agree with serial on 1 to 8 threads", Executor, lane_executor, stealing_executor) {
  for (int threads = 1; threads <= 8; ++threads) {
    CAPTURE(threads);
    qv::pool workers{threads};
    CHECK(agrees_with_serial<Executor>(workers, {}, 2));
    CHECK(agrees_with_serial<Executor>(workers, {{0}, {}}, 2));
    CHECK(random_graphs_agree<Executor>(workers, threads, 15));
  }
}

TEST_CASE("several callers share a pool, with either executor") {
  qv::pool workers{3};
  support::on_threads(4, [&](int caller) {
    CHECK(random_graphs_agree<lane_executor>(workers, caller, 5));
    CHECK(random_graphs_agree<stealing_executor>(workers, caller, 5));
  });
}

TEST_CASE_TEMPLATE("borrowed threads may be prompt, late or never come", Executor, lane_executor, stealing_executor) {
  support::borrowed_threads prompt;
  support::borrowed_threads late{[] { std::this_thread::sleep_for(2ms); }};
  const std::function<void(qv::pool::helper)> never = [](const qv::pool::helper&) {};
  for (const auto& launch : {prompt.launcher(), late.launcher(), never}) {
    qv::pool workers{4, launch};
    CHECK(random_graphs_agree<Executor>(workers, 20, 10));
  }
}

TEST_CASE_TEMPLATE("tasks split loops and run graphs on their own pool", Executor, lane_executor, stealing_executor) {
  for (const int threads : {1, 2, 5}) {
    qv::pool workers{threads};
    CHECK(random_graphs_agree<Executor>(workers, 30, 3, [&](int task) {
      std::vector<int> visits(40);
      qv::detail::split(workers, 40, 3, [&](qv::detail::work_range<> part) {
        for (auto i = part.begin; i < part.end; ++i) ++visits[static_cast<std::size_t>(i)];
      });
      CHECK(std::ranges::count(visits, 1) == 40);
      if (task % 8 != 0) return;
      std::mt19937 random{static_cast<unsigned>(task)};
      CHECK(agrees_with_serial<lane_executor>(workers, random_tasks(random, 12), 1));
      CHECK(agrees_with_serial<stealing_executor>(workers, random_tasks(random, 12), 1));
    }));
  }
}

TEST_CASE_TEMPLATE("graphs nest deeper than the board has slots", Executor, lane_executor, stealing_executor) {
  qv::pool workers{3};
  int deepest = 0;
  const task_body descend = [&](int depth) {
    deepest = depth;
    if (depth == 80) return;
    CHECK(agrees_with_serial<Executor>(workers, {{0, 1, 2, 0}, {{1, 3}, {2, 3}}}, 1, [&](int task) {
      if (task == 1) descend(depth + 1);
    }));
  };
  descend(0);
  CHECK(deepest == 80);
}

TEST_CASE_TEMPLATE("independent tasks overlap, after a sleep too", Executor, lane_executor, stealing_executor) {
  const tasks pair{{0, 1}, {}};
  support::borrowed_threads lender;
  qv::pool own{2};
  qv::pool borrowing{2, lender.launcher()};
  for (qv::pool* workers : {&own, &borrowing}) {
    CAPTURE(workers == &own);
    Executor executor{*workers, {pair.lanes, pair.signals}};
    for (int trial = 0; trial < 100; ++trial) {
      support::meeting both{2};
      run(executor, [&](int) { both.attend(); });
      REQUIRE(both.took_place());
      std::this_thread::sleep_for(trial % 25 == 0 ? 20ms : trial * 3us);
    }
  }
}

TEST_CASE("a helper takes over the rest of a run from whichever task holds the caller up") {
  qv::pool workers{3};
  std::mt19937 random{40};
  for (int trial = 0; trial < 200; ++trial) {
    tasks graph = random_tasks(random, 200);
    const int last = static_cast<int>(graph.lanes.size()) + 1;
    const auto stuck = static_cast<int>(random() % static_cast<unsigned>(last));
    graph.lanes.resize(graph.lanes.size() + 2);
    support::meeting both{2};
    REQUIRE(agrees_with_serial<stealing_executor>(workers, graph, 1, [&](int task) {
      if (task == stuck || task == last) both.attend();
    }));
    REQUIRE(both.took_place());
  }
}

TEST_CASE("stages run with no help from their caller, and can go while their helper has other work") {
  qv::pool workers{2};
  const auto pass = [](void*, std::size_t, std::atomic<std::int64_t>& done, std::int64_t end) noexcept { done = end; };
  std::atomic<bool> gone;
  std::jthread splitter;
  {
    qv::detail::stage_executor stages{workers, 3, pass, nullptr};
    stages.admit(5);
    REQUIRE(support::eventually([&] { return stages.finished() == 5; }));
    stages.admit(6);
    splitter = std::jthread{[&] {
      while (!gone) qv::detail::split(workers, 2, 1, [](qv::detail::work_range<>) { std::this_thread::yield(); });
    }};
    std::this_thread::sleep_for(1ms);
  }
  gone = true;
}

using quiver::detail::checking;
using messages = std::vector<std::string>;

constexpr std::array<int, 4> one_lane{};
constexpr std::array<quiver::detail::signal, 4> diamond_signals{{{0, 1}, {0, 2}, {1, 3}, {2, 3}}};

/// A diamond of tasks under a check.
template <checking Level>
struct checked_diamond {
  static inline messages reported;
  quiver::detail::message_check<Level> check{4, diamond_signals,
                                             [](const quiver::error& found) { reported.push_back(found.message()); }};
  std::int64_t step = 0;

  checked_diamond() { reported.clear(); }

  static void fire(void* context, int task) noexcept {
    auto& self = *static_cast<checked_diamond*>(context);
    const typename quiver::detail::message_check<Level>::firing checked{self.check, task, self.step};
  }

  static messages after(const std::vector<int>& tasks) {
    checked_diamond one;
    for (const int task : tasks) fire(&one, task);
    return reported;
  }
};

TEST_CASE("a message too many is caught, whether it fires a task again or too soon") {
  using strict = checked_diamond<checking::repeats_and_order>;
  const messages again{"step 0: task 1 got a message too many: it has fired already"};
  CHECK(strict::after({0, 2, 1, 3}).empty());
  CHECK(strict::after({0, 1, 2, 1, 3}) == again);
  CHECK(strict::after({0, 1, 3, 2}) == messages{"step 0: task 3 got a message too many: another is still due"});
  CHECK(checked_diamond<checking::repeats>::after({0, 1, 2, 1, 3}) == again);
  CHECK(checked_diamond<checking::nothing>::after({0, 1, 2, 1, 3}).empty());
}

TEST_CASE("an executor passes the check of its messages, until it is made to begin a step twice") {
  using strict = checked_diamond<checking::repeats_and_order>;
  quiver::pool alone{1};
  quiver::detail::stealing_executor executor{alone, {one_lane, diamond_signals}};
  strict tasks;
  for (; tasks.step < 3; ++tasks.step) executor.run({strict::fire, &tasks});
  CHECK(strict::reported.empty());
  --tasks.step;
  executor.run({strict::fire, &tasks});
  REQUIRE(strict::reported.size() == 4);
  CHECK(strict::reported[0] == "step 2: task 0 got a message too many: it has fired already");
}

}  // namespace
