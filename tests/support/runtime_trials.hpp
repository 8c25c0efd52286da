#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <random>
#include <vector>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "support/plain_array.hpp"
#include "support/runtime_graphs.hpp"

// Runs a run-time graph on seeded inputs, and compares its outputs with plain arrays.

namespace support {

struct dice {
  std::mt19937 bits{7};  // NOLINT(cert-msc*)

  std::int64_t operator()(int least, int most) { return std::uniform_int_distribution{least, most}(bits); }

  /// Quarters, which every floating type holds exactly.
  plain::array of(const qv::shape& extents) {
    plain::array made{extents, 0};
    for (double& x : made.elements) x = static_cast<double>((*this)(-6, 6)) / 4;
    return made;
  }
};

inline rt::datum datum_of(plain::in x, qv::dtype type) {
  return qv::detail::rt::visit_element(type, [&]<class T>(T) {
    const auto converted = std::make_unique<T[]>(x.elements.size() + 1);  // NOLINT(*-avoid-c-arrays)
    std::ranges::transform(x.elements, converted.get(),
                           [](double one) { return qv::detail::kernels::convert<T>(one); });
    return rt::datum::copy({{type, x.shape}, converted.get()}).value();
  });
}

/// The tolerance is relative to the larger of 1 and the expected value.
inline void check_outputs(rt::instance& instance, const plain::arrays& inputs, const plain::arrays& expected,
                          qv::dtype type, double tolerance) {
  std::vector<rt::datum> given;
  for (plain::in x : inputs) given.push_back(datum_of(x, type));
  std::vector<rt::datum> found(expected.size());
  instance.run_on(given, found).value();
  for (std::size_t k = 0; k < found.size(); ++k) {
    INFO("output ", k, " for ", fmt::format("{} {}", given.front().type(), given.back().type()));
    REQUIRE(found[k].type().shape == expected[k].shape);
    const std::vector<double> numbers = qv::detail::rt::elements_as<double>(found[k]);
    CHECK(std::ranges::equal(numbers, expected[k].elements, [&](double a, double b) {
      return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= tolerance * std::max(1.0, std::abs(b));
    }));
  }
}

}  // namespace support
