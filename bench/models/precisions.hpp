#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "measure.hpp"
#include "sides.hpp"
#include "workload.hpp"

/// One model in fp16 and in bf16, beside itself in fp32.
class precision_race {
 public:
  static constexpr double least_cosine = 0.999;

  precision_race(const workload& work, int threads)
      : work_(work),
        sides_{quiver_side{work, threads, {.place = {.precision = kinds[0]}}},
               quiver_side{work, threads, {.place = {.precision = kinds[1]}}},
               quiver_side{work, threads, {.place = {.precision = kinds[2]}}}} {}

  static void print_heading(int threads) {
    fmt::print("\nThreads: {}.\n{:<18}{:>6}{:>10}{:>9}{:>14}{:>14}\n", threads, "A run, in ms", "", "time", "speed",
               "least cosine", "same tokens");
  }

  void run(const bench::work& turns, bench::report& report) {
    std::vector<bench::contestant> contestants;
    for (quiver_side& side : sides_) contestants.emplace_back("", [&] { work_.pass(side); });
    const auto ns = bench::take_turns(turns, contestants);
    const std::vector<std::int64_t> tokens = work_.pass(sides_[0]);
    for (std::size_t k = 0; k < kinds.size(); ++k) {
      const double cosine = cosine_with_fp32(sides_[k]);
      const auto same = std::ranges::mismatch(tokens, work_.pass(sides_[k])).in1 - tokens.begin();
      fmt::print("{:<18}{:>6}{:10.3f}{:8.3f}x{:14.7f}{:>14}\n", work_.name, name_of(kinds[k]),
                 bench::median(ns[k]) / 1e6 / work_.runs(), bench::median_ratio(ns[0], ns[k]), cosine,
                 work_.decodes ? fmt::format("{} of {}", same, tokens.size()) : "");
      report.check(fmt::format("{} in {} is too far from fp32", work_.name, name_of(kinds[k])), cosine >= least_cosine);
    }
  }

 private:
  static constexpr std::array kinds{qv::precision::fp32, qv::precision::fp16, qv::precision::bf16};

  static double dot(std::span<const float> a, std::span<const float> b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus{}, std::multiplies<double>{});
  }

  /// The least over each output of each sample, or NaN if any is.
  double cosine_with_fp32(quiver_side& side) {
    double least = 1;
    for (const sample& one : work_.samples) {
      const std::vector<rt::datum> exact = sides_[0].run(sides_[0].inputs_of(one));
      const std::vector<rt::datum> found = side.run(side.inputs_of(one));
      for (std::size_t k = 0; k < exact.size(); ++k) {
        const std::span<const float> a = exact[k].elements<float>();
        const std::span<const float> b = found[k].elements<float>();
        const double cosine = dot(a, b) / std::sqrt(dot(a, a) * dot(b, b));
        if (std::isnan(cosine)) return cosine;
        least = std::min(least, cosine);
      }
    }
    return least;
  }

  const workload& work_;  // NOLINT(*-ref-data-members)
  std::array<quiver_side, kinds.size()> sides_;
};
