#pragma once

#include <cstdint>

#include <quiver/core/error.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/core/result.hpp>

namespace quiver::inline QUIVER_ISA {

/// Numbers the steps of an instance or a stream, and begins one after another when several are asked for.
class loop_count_actor {
 public:
  /// How many steps have a number, which is also the number of the next.
  [[nodiscard]] std::int64_t counted() const { return counted_; }

  /// Gives a step its number.
  QUIVER_INLINE std::int64_t count() { return counted_++; }

  /// Calls `step()` so many times, or until it fails. The error's `sequence()` is then how many calls had succeeded.
  QUIVER_INLINE static result<> fire(std::int64_t steps, const auto& step) {
    if (steps < 0) return detail::run_error(errc::invalid_argument, "cannot run ", steps, " steps");
    for (std::int64_t done = 0; done < steps; ++done) {
      if (result<> outcome = step(); !outcome) [[unlikely]] {
        outcome.error().set_sequence(done);
        return outcome;
      }
    }
    return {};
  }

 private:
  std::int64_t counted_ = 0;
};

}  // namespace quiver::inline QUIVER_ISA
