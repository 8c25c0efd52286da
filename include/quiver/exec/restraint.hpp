#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include <quiver/core/platform.hpp>
#include <quiver/exec/lookout.hpp>
#include <quiver/exec/patience.hpp>

namespace quiver::detail::inline QUIVER_ISA {

/// Taking work from another thread costs both of them cache misses. After work too small to be worth those, a thread
/// holds back, twice as long each time, so that tiny tasks stay where they are.
class restraint {
 public:
  /// `work()` returns how many tasks it ran. A pause ends early if `over()`.
  std::int64_t take(const auto& work, const auto& over) {
    const clock::time_point start = clock::now();
    const std::int64_t tasks = work();
    const clock::time_point end = clock::now();
    if (tasks == 0) return 0;
    const bool worth_it = end - start > for_taking + (tasks * moving_a_task);
    pause_ = worth_it ? pause_ / 4 : std::clamp(2 * pause_, for_taking, longest);
    for (patience waiting; !worth_it && !over() && clock::now() < end + pause_;) waiting.wait();
    return tasks;
  }

 private:
  using clock = std::chrono::steady_clock;
  static constexpr std::chrono::nanoseconds for_taking{250};
  static constexpr std::chrono::nanoseconds longest{16'000};

  std::chrono::nanoseconds pause_{};
};

}  // namespace quiver::detail::inline QUIVER_ISA
