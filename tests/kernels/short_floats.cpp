// Conversions between floats and 16-bit floats, against the formats' definitions.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <type_traits>
#include <vector>

#include <doctest/doctest.h>

#include <quiver/core/float_mode.hpp>
#include <quiver/kernels/steps.hpp>

#include "support/products.hpp"

namespace quiver::detail::inline QUIVER_ISA::kernels {
namespace {

template <class Short>
struct format {
  static constexpr int fraction_bits = std::is_same_v<Short, float16> ? 10 : 7;
  static constexpr int infinity = 0x8000 - (1 << fraction_bits);

  /// Of bits without a sign. Infinity counts as the next power of two.
  static double magnitude(int bits) {
    constexpr int one = 1 << fraction_bits;
    constexpr int bias = infinity / one / 2;
    return std::ldexp((bits % one) + (bits < one ? 0 : one), std::max(bits / one, 1) - bias - fraction_bits);
  }
};

template <class To, class From>
std::vector<To> cast(const std::vector<From>& from, bool flushing) {
  std::vector<To> to(from.size());
  std::optional<denormals_flushed> mode;
  if (flushing) mode.emplace();
  cast_on_packets<To, From>(to.data(), from.data(), nullptr, nullptr, std::ssize(from), 1);
  return to;
}

TEST_CASE_TEMPLATE("every 16-bit float widens exactly", Short, float16, bfloat16) {
  std::vector<Short> all(0x10000);
  for (std::uint16_t bits = 0; Short & one : all) one.bits = bits++;
  for (const bool flushing : {false, true}) {
    int wrong = 0;
    for (int bits = 0; const float found : cast<float>(all, flushing)) {
      const int size = bits % 0x8000;
      const double expected = size < format<Short>::infinity ? format<Short>::magnitude(size) : INFINITY;
      const bool right = size > format<Short>::infinity ? std::isnan(found) : std::abs(found) == expected;
      wrong += right && std::signbit(found) == (bits >= 0x8000) ? 0 : 1;
      ++bits;
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE_TEMPLATE("floats round to the nearest 16-bit float, and halves to the even one", Short, float16, bfloat16) {
  std::vector<float> numbers;
  std::vector<int> expected;
  const auto add = [&](float number, int bits) {
    numbers.insert(numbers.end(), {number, -number});
    expected.insert(expected.end(), {bits, bits + 0x8000});
  };
  for (int bits = 0; bits < format<Short>::infinity; ++bits) {
    const auto halfway = static_cast<float>((format<Short>::magnitude(bits) + format<Short>::magnitude(bits + 1)) / 2);
    add(static_cast<float>(format<Short>::magnitude(bits)), bits);
    add(std::nextafter(halfway, 0.0F), bits);
    add(halfway, bits + (bits % 2));
    add(std::nextafter(halfway, INFINITY), bits + 1);
  }
  add(std::numeric_limits<float>::denorm_min(), 0);
  add(std::numeric_limits<float>::max(), format<Short>::infinity);
  add(INFINITY, format<Short>::infinity);
  for (const bool flushing : {false, true})
    CHECK(std::ranges::equal(cast<Short>(numbers, flushing), expected, {}, &Short::bits));

  // Rounding the first would give infinity, and rounding the last would carry into the sign.
  for (const std::uint32_t nan : {0x7F800001U, 0x7FC00000U, 0xFF808000U, 0x7FFFFFFFU})
    CHECK(cast<Short>(std::vector{std::bit_cast<float>(nan)}, false)[0].bits % 0x8000 > format<Short>::infinity);
}

TEST_CASE_TEMPLATE("a cast takes any count or one repeated element, and touches no others", Short, float16, bfloat16) {
  for (index count = 1; count <= (2 * simd::lanes<float>)+1; ++count) {
    const support::fenced<float> x{count};
    const support::fenced<Short> rounded{count};
    const support::fenced<float> y{count};
    for (float next = 1; float& one : x) one = next++;
    cast_on_packets<Short, float>(rounded.data(), x.data(), nullptr, nullptr, count, 1);
    cast_on_packets<float, Short>(y.data(), rounded.data(), nullptr, nullptr, count, 1);
    CHECK(std::ranges::equal(x, y));
    cast_on_packets<float, Short>(y.data(), &rounded.back(), nullptr, nullptr, count, 0);
    CHECK(std::ranges::count(y, x.back()) == count);
    CHECK((rounded.written_only(0, count) && y.written_only(0, count)));
  }
}

}  // namespace
}  // namespace quiver::detail::inline QUIVER_ISA::kernels
