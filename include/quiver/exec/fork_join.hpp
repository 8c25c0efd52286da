#pragma once

#include <atomic>

#include <quiver/core/platform.hpp>
#include <quiver/exec/patience.hpp>
#include <quiver/exec/pool.hpp>

namespace quiver::detail::inline QUIVER_ISA {

/// Calls `visit(k)` for each `k` below `count`, on any of the pool's threads. A visit may fork in its turn, and a
/// thread that waits for others' visits helps with those forks meanwhile.
template <class Visit>
void fork_join(pool& workers, int count, const Visit& visit) {
  struct fork {
    const Visit& visit;  // NOLINT(*-ref-data-members)
    int count;
    std::atomic<int> next{};
    std::atomic<int> done{};

    void help() {
      for (int k = 0; (k = next.fetch_add(1, std::memory_order_relaxed)) < count;
           done.fetch_add(1, std::memory_order_release))
        visit(k);
    }
  };

  fork shared{visit, count};
  const posting offer{workers, shared, true};
  offer.invite(count - 1);
  shared.help();
  for (patience waiting; shared.done.load(std::memory_order_acquire) < count;) offer.idle(waiting);
}

}  // namespace quiver::detail::inline QUIVER_ISA
