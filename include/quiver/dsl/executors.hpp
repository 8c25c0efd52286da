#pragma once

#include <functional>

#include <quiver/actors/automatic_engine.hpp>
#include <quiver/actors/parallel_engine.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/exec/pool.hpp>

// Arguments for `model::instantiate`. Each gives the serial results, bit for bit, and splits large kernels too.

// NOLINTBEGIN(*-ref-data-members)
namespace quiver::inline QUIVER_ISA {

/// The compiler deals the actors out to `Workers` shares, and only an arrow between two shares synchronises. It has the
/// least overhead, and suits even or known costs. Any number of threads can run the shares.
template <int Workers = 2>
struct static_parallel {
  static_assert(Workers >= 1, "quiver: static_parallel needs at least one worker");
  pool& workers;

  template <class Programs, class Watchers>
  using engine = detail::parallel_engine<Programs, Watchers, detail::strategy::lanes, Workers>;
};

/// Any idle thread takes any actor that is ready. It suits uneven or unknown costs.
struct dynamic_parallel {
  pool& workers;

  template <class Programs, class Watchers>
  using engine = detail::parallel_engine<Programs, Watchers, detail::strategy::stealing>;
};

/// Compiles `serial`, `static_parallel<Workers>` and `dynamic_parallel`, and lets `choose` pick for each instance.
template <int Workers = 2>
struct automatic {
  pool& workers;
  std::function<choice(const estimate&)> choose = default_choice;

  template <class Programs, class Watchers>
  using engine = detail::automatic_engine<Programs, Watchers, Workers>;
};

}  // namespace quiver::inline QUIVER_ISA
// NOLINTEND(*-ref-data-members)
