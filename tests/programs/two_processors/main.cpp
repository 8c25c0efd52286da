// flags: -O2 -march=x86-64

// Units for SSE2 and AVX2 in one program agree, and share weights and errors. shared_code.sh checks their code.

#include <cmath>
#include <cstddef>
#include <cstdio>
#include <vector>

#include "network.hpp"

namespace {

constexpr int skipped = 77;

std::vector<double> wave(std::size_t count) {
  std::vector<double> numbers(count);
  for (std::size_t i = 0; i < count; ++i) numbers[i] = std::sin(static_cast<double>(i * i));
  return numbers;
}

}  // namespace

int main() {
  using quiver::instruction_set;
  if (quiver::supported_instruction_set() < instruction_set::avx2) return skipped;
  quiver::weights weights;
  weights.set("conv", wave(30), {5, 3, 2}).value();
  weights.set("tables", wave(440), {2, 20, 11}).value();
  const picture x{1, -2, 3, 0, 1, 2, -1, 0, 4, 2, 2, -3};

  const auto run = quiver::pick_for_processor(run_on_sse2, {{instruction_set::avx2, run_on_avx2}});
  const auto capped =
      quiver::pick_for_processor(run_on_sse2, {{instruction_set::avx2, run_on_avx2}}, instruction_set::baseline);
  if (run != run_on_avx2 || capped != run_on_sse2) return 1;

  const scores narrow = capped(weights, x, 1).value();
  const scores wide = run(weights, x, 1).value();
  float total = 0;
  float difference = 0;
  for (std::size_t k = 0; k < scores::size(); ++k) {
    total += narrow[k];
    difference += std::abs(narrow[k] - wide[k]);
  }
  std::printf("the scores add up to %g, and differ by %g\n", total, difference);
  const bool errors_agree =
      run_on_sse2(weights, x, 2).error().message() == run_on_avx2(weights, x, 2).error().message();
  return std::abs(total - 1) < 1e-5F && difference < 1e-5F && errors_agree ? 0 : 1;
}
