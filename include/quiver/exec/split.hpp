#pragma once

#include <algorithm>
#include <atomic>

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/exec/pool.hpp>

namespace quiver::detail::inline QUIVER_ISA {

/// Calls `visit` with ranges that cover `count` units of work and start at multiples of `grain`, on any of the pool's
/// threads. The ranges shrink, so that the threads finish together without many small ones.
template <class Visit>
void split(pool& workers, index count, index grain, const Visit& visit) {
  struct loop {
    const Visit& visit;  // NOLINT(*-ref-data-members)
    index count;
    index grain;
    index threads;
    std::atomic<index> next{};

    void help() {
      const index least = count / (16 * threads);
      for (index begin = next.load(std::memory_order_relaxed); begin < count;) {
        const index size = round_up(std::max({(count - begin) / (2 * threads), least, index{1}}), grain);
        if (!next.compare_exchange_weak(begin, begin + size, std::memory_order_relaxed)) continue;
        visit(work_range{begin, std::min(begin + size, count)});
        begin = next.load(std::memory_order_relaxed);
      }
    }
  };

  if (workers.threads() == 1 || count <= grain) return visit(work_range{index{0}, count});
  loop shared{visit, count, grain, workers.threads()};
  const posting offer{workers, shared, true};
  offer.invite(static_cast<int>(std::min(divide_up(count, grain), shared.threads)) - 1);
  shared.help();
}

}  // namespace quiver::detail::inline QUIVER_ISA
