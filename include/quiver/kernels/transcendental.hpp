#pragma once

#include <cmath>
#include <limits>
#include <numbers>

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/kernels/math.hpp>
#include <quiver/kernels/simd.hpp>

// Approximations on packets. docs/accuracy.md gives their errors. No lane's result depends on another lane.
//
// Eigen's own are not used: they differ between its versions on extreme arguments, and clang leaves them out of line,
// where units built for different processors would share them. Coefficients written as decimals are minimax fits.

namespace quiver::detail::inline QUIVER_ISA::simd {

template <class P>
inline constexpr int exponent_bias = std::numeric_limits<lane_of<P>>::max_exponent - 1;

/// The constant term comes first.
template <class P>
QUIVER_INLINE P polynomial(P x, double first, auto... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return constant<P>(first);
  } else {
    return pmadd(polynomial(x, rest...), x, constant<P>(first));
  }
}

/// `x + n * (parts + ...)`. Each part but the last is so short that its product with `n` is exact.
template <class P>
QUIVER_INLINE P add_multiple(P x, P n, auto... parts) {
  ((x = sealed(pmadd(n, constant<P>(parts), x))), ...);
  return x;
}

template <class P>
QUIVER_INLINE P add_ln2(P x, P n, double sign) {
  if constexpr (is_single<P>) return add_multiple(x, n, sign * 0x1.62e4p-1, sign * 0x1.7f7d1cp-20);
  return add_multiple(x, n, sign * 0x1.62e42fefa4p-1, sign * -0x1.8432a1b0e2634p-43);
}

/// The whole number nearest to `x * factor`, and that number plus `bias` in the low bits of an integer.
template <class T>
struct nearest_whole {
  packet<T> value;
  packet_bits<T> bits;

  QUIVER_INLINE nearest_whole(packet<T> x, double factor, int bias) {
    constexpr double coarse = 1.5 * (1ULL << (std::numeric_limits<T>::digits - 1));  // adding it rounds
    const packet<T> offset = splat(static_cast<T>(coarse + bias));
    const packet<T> shifted = sealed(pmadd(x, splat(static_cast<T>(factor)), offset));
    value = sealed(shifted - offset);
    bits = bits_of(shifted);
  }
};

/// The power of two whose biased exponent is in the low bits of `exponent`.
template <class P>
QUIVER_INLINE P power_of_two(auto exponent) {
  return from_bits<P>(exponent << fraction_bits<P>);
}

/// c = r coth(r / 2), for |r| up to ln(2) / 2. Then e^r = (c + r) / (c - r), and c needs few terms because it is even.
template <class P>
QUIVER_INLINE P coth_term(P r) {
  if constexpr (is_single<P>) return polynomial(r * r, 2, 0.166666254, -0.00276674656);
  return polynomial(r * r, 2, 1. / 6, -1. / 360, 1. / 15120, -1. / 604800, 1. / 23950080, -691. / 653837184000);
}

/// e^r, for the same.
template <class P>
QUIVER_INLINE P exp_near_zero(P r) {
  if constexpr (is_single<P>)
    return polynomial(r, 1, 1, 0.49999994, 0.166665211, 0.041668389, 0.008368738, 0.00138145697);
  return 1 + ((r + r) / (coth_term(r) - r));
}

/// `exp` of floats that are not positive, with 0 for what would be denormal.
template <class P>
QUIVER_INLINE P fading_exp(P x) {
  const P bounded = at_least(x, constant<P>(-87));
  const nearest_whole<float> n{bounded, std::numbers::log2e, exponent_bias<P>};
  return x < -87 ? P{} : sealed(exp_near_zero(add_ln2(bounded, n.value, -1)) * power_of_two<P>(n.bits));
}

template <class P>
QUIVER_INLINE P exp(P x) {
  x = at_most(at_least(x, constant<P>(is_single<P> ? -104 : -746)), constant<P>(is_single<P> ? 89 : 710));
  const nearest_whole<lane_of<P>> n{x, std::numbers::log2e, 2 * exponent_bias<P>};
  const P y = exp_near_zero(add_ln2(x, n.value, -1));
  // 2^n comes as two factors, because it may itself be out of range.
  const auto half = n.bits >> 1;
  return sealed(sealed(y * power_of_two<P>(half)) * power_of_two<P>(n.bits - half));
}

/// With x = n ln 2 + r, this is (c + r) / (c + r + 2^-n (c - r)), so one division serves both fractions. At the lower
/// limit 2^-n is infinite, which gives 0.
template <class P>
QUIVER_INLINE P sigmoid(P x) {
  x = at_most(at_least(x, constant<P>(is_single<P> ? -88.7 : -709.7)), constant<P>(40));
  const nearest_whole<lane_of<P>> minus_n{x, -std::numbers::log2e, exponent_bias<P>};
  const P r = is_single<P> && fuses_multiply_add ? pmadd(minus_n.value, constant<P>(std::numbers::ln2), x)
                                                 : add_ln2(x, minus_n.value, 1);
  const P c = coth_term(r);
  return quotient<P>(c + r, pmadd(power_of_two<P>(minus_n.bits), c - r, c + r));
}

template <class P>
QUIVER_INLINE P within_one(P x) {
  return at_most(at_least(x, constant<P>(-1)), constant<P>(1));
}

template <class P>
QUIVER_INLINE P tanh(P x) {
  if constexpr (is_single<P>) {
    // Past the end of the fit this grows with x, so it saturates exactly. A leading 1 saves a multiplication.
    const P z = at_most(x * x, constant<P>(8.5 * 8.5));
    const P top = pmadd(pmadd(pmadd(z + 1457.73999F, z, splat(239133.484F)), z, splat(9018224.F)), z, splat(0x1p26F));
    return within_one(quotient<P>(x * top, polynomial(z, 0x1p26, 31387848, 1753899.88, 22792.3867, 56.4252434)));
  } else {
    // With 2|x| = n ln 2 + r and h = (2^n - 1) / 2, nothing cancels near 0, and the quotient cannot exceed 1.
    const P twice = at_most(abs(x + x), constant<P>(40));
    const nearest_whole<double> n{twice, std::numbers::log2e, exponent_bias<P> - 1};
    const P r = add_ln2(twice, n.value, -1);
    const P c = coth_term(r);
    const P h = power_of_two<P>(n.bits) - 0.5;
    return signed_like(x, pmadd(h, c + r, r) / pmadd(h, c + r, c));
  }
}

/// With x = 2^n (1 + f) and s = f / (2 + f), this is n ln 2 + 2 atanh(s).
template <class P>
QUIVER_INLINE P log(P x) {
  using limits = std::numeric_limits<lane_of<P>>;
  const P coarse = constant<P>(first_coarse<P>);
  const auto denormal = x < limits::min();
  const auto lowest = bits_of(constant<P>(std::numbers::sqrt2 / 2));  // of 1 + f
  const auto bits = bits_of(denormal ? x * coarse : x) + (bits_of(constant<P>(1)) - lowest);
  const auto exponent = bits >> fraction_bits<P>;
  const P offset = constant<P>(first_coarse<P> + exponent_bias<P>) + (denormal ? constant<P>(fraction_bits<P>) : P{});
  const P n = from_bits<P>(exponent | bits_of(coarse)) - sealed(offset);

  const P f = from_bits<P>(bits - (exponent << fraction_bits<P>)+lowest) - 1;
  const P s = f / (f + 2);
  const P z = s * s;
  P series;
  if constexpr (is_single<P>) {
    series = polynomial(z, 2. / 3, 2. / 5, 2. / 7, 2. / 9);
  } else {
    series = polynomial(z, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15, 2. / 17, 2. / 19, 2. / 21);
  }
  const P y = add_ln2(pmadd(s, pmadd(z, series, -f), f), n, 1);

  // Written as bits, because clang takes a literal infinity or NaN under -ffast-math for an undefined value.
  const auto ones = ~packet_bits<lane_of<P>>{};
  const P minus_infinity = sealed(power_of_two<P>(ones));
  const P outside = x == 0 ? minus_infinity : sealed(from_bits<P>(ones));
  return x > 0 ? (x <= limits::max() ? y : x) : outside;
}

/// sin(x + Quarters π / 2).
template <int Quarters, class P>
QUIVER_INLINE P shifted_sine(P x) {
  const auto exactly = [](lane_of<P> lane) { return Quarters == 0 ? std::sin(lane) : std::cos(lane); };
  if constexpr (is_single<P>) {
    const nearest_whole<float> n{abs(x), 2 / std::numbers::pi, Quarters};
    const P r = add_multiple(abs(x), n.value, -0x1.92p0, -0x1.fb4p-12, -0x1.444p-24, -0x1.68c234p-39);
    const P z = r * r;
    const P sine = pmadd(r * z, polynomial(z, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880), r);
    const P cosine = polynomial(z, 1, -1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800);
    const P magnitude = (n.bits & 1) == 0 ? sine : cosine;
    const P y = from_bits<P>(bits_of(magnitude) ^ (n.bits >> 1 << 31) ^ sign_bit(Quarters == 0 ? x : P{}));

    const auto large = abs(x) > 8192;  // beyond this, the products with those parts of π / 2 are not exact
    if (any(large)) [[unlikely]] {
      return large ? each_lane(exactly, x) : y;
    }
    return y;
  } else {
    return each_lane(exactly, x);
  }
}

template <class P>
QUIVER_INLINE P sin(P x) {
  return shifted_sine<0>(x);
}

template <class P>
QUIVER_INLINE P cos(P x) {
  return shifted_sine<1>(x);
}

template <class P>
QUIVER_INLINE P erf(P x) {
  if constexpr (is_single<P>) {
    const P z = at_most(x * x, constant<P>(3.9 * 3.9));
    const P top = polynomial(z, 1.12837923, 0.189161211, 0.0526019, 0.00371660641, 0.000284563954, 2.07039147e-06);
    const P bottom = polynomial(z, 1, 0.500972748, 0.113610432, 0.0148711093, 0.00115206593, 3.82842154e-05);
    return within_one(quotient<P>(x * top, bottom));
  } else {
    return each_lane([](double lane) { return std::erf(lane); }, x);
  }
}

}  // namespace quiver::detail::inline QUIVER_ISA::simd
