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

/// Watches other threads work, until help would be of use. Each look costs them a cache miss, so the looks grow rarer.
struct lookout {
  std::chrono::nanoseconds first_look;
  std::chrono::nanoseconds rarest_look;
  std::chrono::nanoseconds grace{};  ///< for how long a slow pace is put down to cold caches

  /// `count()` is how many tasks they have run. It ends early if `over()`. Returns whether they were ever so brisk
  /// that sharing would have lost.
  bool watch(const auto& count, const auto& over) const {  // NOLINT(*-nodiscard)
    using clock = std::chrono::steady_clock;
    bool was_brisk = false;
    std::int64_t seen = count();
    clock::time_point now = clock::now();
    clock::time_point slow_since = now;
    for (std::chrono::nanoseconds interval = first_look;; interval = std::min(2 * interval, rarest_look)) {
      const clock::time_point start = now;
      for (patience waiting; now < start + interval && !over(); now = clock::now()) waiting.wait();
      const std::int64_t before = std::exchange(seen, count());
      if (seen == before) return was_brisk;
      if ((seen - before) * moving_a_task >= now - start) {
        was_brisk = true;
        slow_since = now;
      }
      if (over() || now - slow_since > grace) return was_brisk;
    }
  }
};

}  // namespace quiver::detail::inline QUIVER_ISA
