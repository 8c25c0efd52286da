#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include <quiver/core/dtype.hpp>
#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>

// Conversion between the four floating dtypes. A double holds every value of each, so going through one rounds once.

namespace quiver::detail::inline QUIVER_ISA {

/// An IEEE 754 binary format of 16 bits, of which `FractionBits` follow the sign and the exponent.
template <unsigned FractionBits>
struct short_float {
  std::uint16_t bits = 0;

  constexpr short_float() = default;

  /// The nearest value, ties to even. What is too large becomes infinity, and NaN stays NaN.
  constexpr explicit short_float(double value) {
    const auto wide = std::bit_cast<std::uint64_t>(value);
    bits = static_cast<std::uint16_t>((wide >> 63U << 15U) | narrow(wide << 1U >> 1U));
  }

  constexpr explicit operator double() const {
    const std::uint64_t all = bits;
    const double magnitude = widen(all & 0x7fffU);
    return all >> 15U == 0 ? magnitude : -magnitude;
  }

 private:
  static constexpr std::uint64_t implicit_one = std::uint64_t{1} << FractionBits;
  static constexpr std::uint64_t infinity = 0x8000U - implicit_one;
  static constexpr std::uint64_t wide_one = std::uint64_t{1} << 52U;
  static constexpr std::uint64_t wide_infinity = 0x7ffU * wide_one;
  static constexpr std::uint64_t extra_bits = 52 - FractionBits;
  static constexpr std::uint64_t extra_bias = 1023 - (infinity / implicit_one / 2);
  static constexpr double smallest = std::bit_cast<double>((extra_bias + 1 - FractionBits) * wide_one);

  static constexpr double widen(std::uint64_t magnitude) {
    if (magnitude < implicit_one) return static_cast<double>(magnitude) * smallest;
    const std::uint64_t moved = magnitude << extra_bits;
    return std::bit_cast<double>(magnitude >= infinity ? moved | wide_infinity : moved + (extra_bias * wide_one));
  }

  static constexpr std::uint64_t narrow(std::uint64_t magnitude) {
    if (magnitude > wide_infinity) return infinity | (implicit_one / 2);
    const std::uint64_t exponent = magnitude / wide_one;
    if (exponent > extra_bias) {
      // A carry out of the fraction raises the exponent, as it should.
      const std::uint64_t rounded = shift_to_even(magnitude - (extra_bias * wide_one), extra_bits);
      return rounded < infinity ? rounded : infinity;
    }
    const std::uint64_t dropped = extra_bits + extra_bias + 1 - exponent;
    return dropped < 64 ? shift_to_even(wide_one + (magnitude % wide_one), dropped) : 0;
  }

  static constexpr std::uint64_t shift_to_even(std::uint64_t value, std::uint64_t count) {
    const std::uint64_t half = std::uint64_t{1} << (count - 1);
    return (value + half - 1 + ((value >> count) & 1U)) >> count;
  }
};

using float16 = short_float<10>;
using bfloat16 = short_float<7>;

/// The number that 16 bits stand for in one of those two dtypes.
constexpr float short_float_of(dtype type, index bits) {
  const auto own = static_cast<std::uint16_t>(bits);
  return static_cast<float>(type == dtype::float16 ? static_cast<double>(std::bit_cast<float16>(own))
                                                   : static_cast<double>(std::bit_cast<bfloat16>(own)));
}

/// Calls `visitor` with a zero of the C++ type that stands for a floating dtype.
template <class Visitor>
auto visit_floating(dtype type, Visitor visitor) {
  switch (type) {
    case dtype::float16: return visitor(float16{});
    case dtype::bfloat16: return visitor(bfloat16{});
    case dtype::float32: return visitor(float{});
    default: return visitor(double{});
  }
}

/// Converts `count` elements from one floating dtype to another. Neither side need be aligned.
inline void convert_floating(dtype from, const std::byte* source, dtype to, std::byte* destination, index count) {
  for (index i = 0; i < count; ++i) {
    const double value = visit_floating(from, [&](auto stored) {
      std::memcpy(static_cast<void*>(&stored), source, sizeof stored);
      source += sizeof stored;
      return static_cast<double>(stored);
    });
    visit_floating(to, [&]<class T>(T) {
      const auto converted = static_cast<T>(value);
      std::memcpy(destination, &converted, sizeof converted);
      destination += sizeof converted;
    });
  }
}

}  // namespace quiver::detail::inline QUIVER_ISA
