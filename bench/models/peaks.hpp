#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <thread>
#include <vector>

#include <quiver/core/index.hpp>
#include <quiver/kernels/simd.hpp>

#include "measure.hpp"

/// The most that some threads can do together, in each nanosecond.
class peaks {
 public:
  double flops = 0;  ///< of float32
  double bytes = 0;  ///< read from main memory

  explicit peaks(int threads) {
    flops = threads * 2.0 * lanes * chains * turns / best_ns(threads, [](int) { multiply(); });
    const std::size_t share = (std::size_t{512} << 20) / sizeof(float) / static_cast<std::size_t>(threads);
    const std::vector<float> memory(share * static_cast<std::size_t>(threads), 1);
    const auto part = [&](int k) { return memory.data() + (share * static_cast<std::size_t>(k)); };
    // Processors differ in how many streams their prefetchers serve best.
    const double ns = std::min({best_ns(threads, [&](int k) { read<1>(part(k), share); }),
                                best_ns(threads, [&](int k) { read<4>(part(k), share); }),
                                best_ns(threads, [&](int k) { read<8>(part(k), share); })});
    bytes = static_cast<double>(memory.size() * sizeof(float)) / ns;
  }

 private:
  static constexpr std::size_t lanes = quiver::detail::simd::lanes<float>;
  static constexpr std::size_t chains = 12;  ///< enough to cover a multiply-add's latency on two units
  static constexpr int turns = 10'000'000;
  using packet = quiver::detail::simd::vector<float, lanes>;

  static double best_ns(int threads, const auto& work) {
    const bench::contestant together{"", [&] {
                                       std::vector<std::jthread> others;
                                       for (int k = 1; k < threads; ++k) others.emplace_back(work, k);
                                       work(0);
                                     }};
    return std::min({together.time(1), together.time(1), together.time(1)});
  }

  static void multiply() {
    std::array<packet, chains> start{};
    packet scale{};
    bench::hide(start, scale);
    std::array<packet, chains> sums = start;
    for (int turn = 0; turn < turns; ++turn) {
#pragma GCC unroll 12
      for (packet& sum : sums) sum = quiver::detail::simd::pmadd<packet>(sum, scale, scale);
    }
    start = sums;
    bench::hide(start);
  }

  template <std::size_t Streams>
  static void read(const float* from, std::size_t count) {
    const std::size_t length = count / Streams / lanes * lanes;
    std::array<packet, Streams> sums{};
    for (std::size_t i = 0; i < length; i += lanes) {
#pragma GCC unroll 8
      for (std::size_t s = 0; s < Streams; ++s) sums[s] += quiver::detail::simd::load(from + (s * length) + i);
    }
    std::array<packet, Streams> kept = sums;
    bench::hide(kept);
  }
};
