#pragma once

#include "task_graphs.hpp"

namespace bench {

inline int task_size = 0;  // NOLINT(*-non-const-global-variables): it is swept, with no graph compiled again

/// Its steps depend on each other, and the fence keeps the processor from overlapping one task with the next.
[[gnu::noinline]] inline word churn(word a, word b) noexcept {
#if defined(__SSE2__)
  __builtin_ia32_lfence();
#endif
  for (int i = 0; i < task_size; ++i) a = mix(a, b);
  return a;
}

inline constexpr auto sized_work = [](word a, word b) noexcept { return churn(a, b); };

}  // namespace bench
