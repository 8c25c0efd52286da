#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

#include <quiver/core/platform.hpp>
#include <quiver/exec/patience.hpp>

namespace quiver::detail::inline QUIVER_ISA {

/// About what it costs to move a task's values to another core. Shorter tasks end soonest where they are.
inline constexpr std::chrono::nanoseconds moving_a_task{60};

/// How fast other threads get through their tasks. A `brisk` pace leaves nothing to gain by sharing them.
enum class pace : std::uint8_t { still, slow, brisk };

/// Watches other threads work, until help would be of use. Each look costs them a cache miss, so the looks grow rarer.
struct lookout {
  std::chrono::nanoseconds first_look;
  std::chrono::nanoseconds grace{};  ///< for how long a slow pace is put down to cold caches

  /// `count()` is how many tasks they have run. It ends early if `over()`. Returns the best pace that it saw.
  [[nodiscard]] pace watch(const auto& count, const auto& over) const {
    using clock = std::chrono::steady_clock;
    constexpr std::chrono::nanoseconds rarest{4000};
    pace best = pace::still;
    std::int64_t seen = count();
    clock::time_point now = clock::now();
    clock::time_point slow_since = now;
    for (std::chrono::nanoseconds interval = first_look;; interval = std::min(2 * interval, rarest)) {
      const clock::time_point start = now;
      for (patience waiting; now < start + interval && !over(); now = clock::now()) waiting.wait();
      const std::int64_t before = std::exchange(seen, count());
      if (seen == before) return best;
      const bool brisk = (seen - before) * moving_a_task >= now - start;
      best = std::max(best, brisk ? pace::brisk : pace::slow);
      if (brisk) slow_since = now;
      if (over() || now - slow_since > grace) return best;
    }
  }
};

}  // namespace quiver::detail::inline QUIVER_ISA
