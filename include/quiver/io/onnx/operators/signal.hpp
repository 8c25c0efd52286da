#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include <quiver/io/onnx/operators/tensors.hpp>

// Spectra. A complex number is a last axis of 2, and a transform is a product with a matrix that is folded.

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

/// A count that an input gives, from 1 up.
inline index length_in(const expansion& e, int k, index otherwise = 0) {
  const index length = single(e, k, otherwise);
  return require(e.b, length > 0 && length <= (1 << 30), "a length must be from 1 to 2^30") ? length : 1;
}

/// The window `a - b cos(x) + c cos(2x)`.
inline void cosine_window(expansion& e, double a, double b, double c = 0) {
  const index size = length_in(e, 0);
  const term x =
      as(counting(e.b, size), dtype::float64) * (2 * std::numbers::pi) / (size - (flag(e, "periodic", true) ? 0 : 1));
  const term window = (a - (x.with(scalar_op::cos) * b)) + ((x * 2.0).with(scalar_op::cos) * c);
  e.give(as(window, dtype_attribute(e, "output_datatype")));
}

inline void hamming_window(expansion& e) {
  if (e.version < 29) return cosine_window(e, 25.0 / 46, 21.0 / 46);
  cosine_window(e, number(e, "alpha", 0.54F), number(e, "beta", 0.46F));
}

/// [samples, 2, bins, 2]: what each part of a sample adds to each part of a bin, in a transform of `length`.
inline term fourier_matrix(graph_builder& b, index samples, index bins, index length, bool inverse) {
  const term turns = along(counting(b, samples), 0, 4) * along(counting(b, bins), 2, 4);
  // In quarters of a sample's step, so that a right angle is exact.
  const term right_angles = along(counting(b, 2), 1, 4) - counting(b, 2);
  const term phase =
      floored_remainder((turns * index{inverse ? 4 : -4}) + (right_angles * length), like(turns, 4 * length));
  const term cosine = (as(phase, dtype::float64) * (std::numbers::pi / 2) / length).with(scalar_op::cos);
  return only_where(differ(phase, length) && differ(phase, 3 * length), cosine);
}

/// Transforms [..., samples, 1 or 2] to [..., bins, 2]. A signal is cut to `length`, or taken to go on with zeros.
inline term spectrum_of(term signal, index length, bool one_sided, bool inverse = false) {
  const int last = rank_of(signal) - 1;
  const index parts = shape_of(signal)[last];
  if (!require(signal.b, parts == 1 || parts == 2, "the last axis must be 1, for real numbers, or 2") ||
      !ops::require_floating(signal.b, signal))
    return signal;
  const bool to_real = one_sided && inverse;
  const index half = (length / 2) + 1;
  const index samples = std::min(shape_of(signal)[last - 1], to_real ? half : length);
  const shape result{one_sided && !inverse ? half : length, to_real ? 1 : 2};
  term matrix =
      part_of(part_of(fourier_matrix(signal.b, samples, result[0], length, inverse), 1, 0, parts), 3, 0, result[1]);
  if (to_real) {  // a bin stands for its mirror image too, unless it is its own
    const term bin = along(counting(signal.b, samples), 0, 4);
    matrix.value = choose(equal(bin, 0.0) || equal(bin * 2.0, length), matrix, matrix * 2.0);
  }
  const term weights =
      reshaped(as(inverse ? matrix / length : matrix, dtype_in(signal)), {samples * parts, result.size()});
  const term rows = regrouped(part_of(signal, last - 1, 0, samples), last - 1, last + 1, {samples * parts});
  return regrouped(product(rows, weights), last - 1, last, result);
}

inline void fourier_transform(expansion& e) {
  const int rank = e.type(0).shape.rank;
  const int axis = axis_among(e.b, is_input(e, "axis", 2, 20) ? single(e, 2, -2) : integer(e, "axis", 1), rank);
  if (!require(e.b, axis < rank - 1, "the last axis holds the parts of a number")) return;
  const index extent = e.type(0).shape[axis];
  const index length = length_in(e, 1, flag(e, "onesided") && flag(e, "inverse") ? 2 * (extent - 1) : extent);
  e.give(moved(spectrum_of(moved(input(e, 0), axis, rank - 2), length, flag(e, "onesided"), flag(e, "inverse")),
               rank - 2, axis));
}

inline void short_time_transform(expansion& e) {
  const index step = length_in(e, 1);
  const index length = length_in(e, 3, e.has(2) ? e.type(2).shape[0] : e.type(0).shape[1]);
  const index room = e.type(0).shape[1] - length;
  require_shape(e, 2, {length});
  if (!require_rank(e, 0, 3, 3) || !require(e.b, room >= 0, "the signal is shorter than a frame")) return;
  const term frames =
      gathered(input(e, 0), (along(counting(e.b, (room / step) + 1), 0, 2) * step) + counting(e.b, length), 1);
  e.give(spectrum_of(e.has(2) ? frames * along(input(e, 2), 0, 2) : frames, length, flag(e, "onesided", true)));
}

/// Triangles whose corners are whole bins, evenly spaced on the mel scale.
inline void mel_weights(expansion& e) {
  const index bands = length_in(e, 0);
  const index length = length_in(e, 1);
  const double low = std::log1p(single<double>(e, 3) / 700);
  const double high = std::log1p(single<double>(e, 4) / 700);
  require(e.b, low >= 0 && high >= low && single<double>(e, 4) * 2 <= single<double>(e, 2),
          "the edges must be in order, from 0 to half the sample rate");
  const term hertz =
      (exp((as(counting(e.b, bands + 2), dtype::float64) * (high - low) / (bands + 2)) + low) - 1.0) * 700.0;
  const term corners = (hertz * (length + 1) / length_in(e, 2)).with(scalar_op::floor);
  const term left = part_of(corners, 0, 0, bands);
  const term peak = part_of(corners, 0, 1, bands);
  const term right = part_of(corners, 0, 2, bands);
  const term bin = along(as(counting(e.b, (length / 2) + 1), dtype::float64), 0, 2);
  const term slope = relu(choose(bin < peak, (bin - left) / (peak - left), (right - bin) / (right - peak)));
  e.give(as(choose(equal(bin, peak), bin.number(1), slope), dtype_attribute(e, "output_datatype")));
}

inline constexpr std::string_view quadratic = "takes time and memory in the square of the transform's length";

inline constexpr auto signal_operators = std::to_array<entry>({
    {"BlackmanWindow", {"v", [](expansion& e) { cosine_window(e, 0.42, 0.5, 0.08); }, "output_datatype:i periodic:i"}},
    {"DFT", {"tVV", fourier_transform, "axis:i inverse:i onesided:i"}, quadratic},
    {"HammingWindow", {"v", hamming_window, "alpha:f beta:f output_datatype:i periodic:i"}},
    {"HannWindow", {"v", [](expansion& e) { cosine_window(e, 0.5, 0.5); }, "output_datatype:i periodic:i"}},
    {"MelWeightMatrix", {"vvvvv", mel_weights, "output_datatype:i"}},
    {"STFT", {"tvTV", short_time_transform, "onesided:i"}, quadratic},
});

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
