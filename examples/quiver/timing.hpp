#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "allocations.hpp"
#include "terminal.hpp"

/// How many nanoseconds `work()` takes.
double time_of(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::nano>{std::chrono::steady_clock::now() - start}.count();
}

inline std::string duration_text(double ns) {
  if (ns < 1e3) return fmt::format("{:.1f} ns", ns);
  if (ns < 1e6) return fmt::format("{:.2f} µs", ns / 1e3);
  return ns < 1e9 ? fmt::format("{:.2f} ms", ns / 1e6) : fmt::format("{:.2f} s", ns / 1e9);
}

struct timings {
  std::vector<double> samples;  ///< nanoseconds a run, sorted
  std::int64_t runs_per_sample = 1;
  std::int64_t allocations = 0;

  [[nodiscard]] std::int64_t runs() const { return std::ssize(samples) * runs_per_sample; }
  [[nodiscard]] double percentile(std::size_t percent) const { return samples[samples.size() * percent / 100]; }
  [[nodiscard]] double allocations_per_run() const {
    return static_cast<double>(allocations) / static_cast<double>(runs());
  }
};

/// Warms up, and then times `run()` for about so long. Runs too short for the clock are timed a few at a time.
timings measure(const auto& run, double seconds, const progress& line) {
  constexpr int fewest_samples = 3;
  constexpr std::size_t most_samples = 10'000'000;
  constexpr double shortest_sample = 2000;
  constexpr double between_reports = 1e8;
  const double budget = seconds * 1e9;

  line.show("warming up");
  double quickest = time_of(run);
  for (double spent = quickest; spent < budget / 10;) {
    const double took = time_of(run);
    quickest = std::min(quickest, took);
    spent += took;
  }

  timings found{{}, 1 + static_cast<std::int64_t>(shortest_sample / std::max(quickest, 1.0))};
  double reported = -between_reports;
  for (double spent = 0;
       found.samples.size() < fewest_samples || (spent < budget && found.samples.size() < most_samples);) {
    if (spent - reported >= between_reports) {
      line.show(fmt::format("timing: {} runs in {:.1f} of {:g} s", found.runs(), spent / 1e9, seconds));
      reported = spent;
    }
    const std::int64_t before = allocations_so_far();
    const double took = time_of([&] {
      for (std::int64_t k = 0; k < found.runs_per_sample; ++k) run();
    });
    found.allocations += allocations_so_far() - before;
    found.samples.push_back(took / static_cast<double>(found.runs_per_sample));
    spent += took;
  }
  std::ranges::sort(found.samples);
  return found;
}
