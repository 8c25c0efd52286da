#pragma once

#include <cstddef>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "support/device_trials.hpp"

// Nodes that are large enough to be offered to cuBLASLt and cuDNN.

namespace support::on_device {

/// Every bit of each is in use, so that TF32 would show.
inline datum dense(trial& t, const shape& extents) {
  std::vector<double> numbers(static_cast<std::size_t>(extents.size()));
  for (double& one : numbers) one = std::uniform_real_distribution{-1.0, 1.0}(t.random);
  return tensor_of(dtype::float32, extents, numbers);
}

inline term product(builder& b, const operands& x) { return {b, ops::matmul(b, x[0], x[1])}; }

inline constexpr int large_products = 7;

inline trial with_large_products(double tolerance) {
  trial t;
  const auto add = [&](const char* name, const std::vector<shape>& inputs, trial::body make) {
    std::vector<datum> given;
    for (const shape& one : inputs) given.push_back(tolerance < 1e-3 ? dense(t, one) : t.any(one));
    t.add(name, given, std::move(make), tolerance);
  };
  add("a bias, a residual and a ReLU", {{40, 130}, {130, 104}, {40, 104}, {104}},
      [](builder& b, const operands& x) { return relu(term{b, x[2]} + (product(b, x) + term{b, x[3]})); });
  add("an epilogue that no library has", {{40, 130}, {130, 104}, {40, 1}},
      [](builder& b, const operands& x) { return relu(product(b, x) * term{b, x[2]}); });
  add("a transposed part of the right operand", {{33, 200}, {95, 204}}, [](builder& b, const operands& x) {
    return ops::matmul(b, x[0],
                       ops::transpose(b, ops::slice(b, ops::slice(b, x[1], 0, 4, 95, 1), 1, 0, 200, 1), {1, 0}));
  });
  add("batches", {{3, 41, 67}, {3, 67, 65}}, product);
  add("a left operand for all batches", {{41, 67}, {3, 67, 65}, {65}},
      [](builder& b, const operands& x) { return product(b, x) + term{b, x[2]}; });
  add("in a loop that runs twice", {{82, 82}, {82, 82}}, [](builder& b, const operands& x) {
    return counted(
        b, x[0], [](term turn, term /*v*/) { return turn < 2.; },
        [&](id /*turn*/, id v) { return tanh(product(b, {v, x[1]}) * 0.0625); });
  });
  return t;
}

inline constexpr int large_convolutions = 5;  ///< of which one has groups
inline constexpr int transposed_filters = 4;  ///< they are inputs, and only one has its channels last already

inline trial with_large_convolutions(double tolerance) {
  trial t;
  add_conv(t, {2, 17, 15, 3}, {40, 3, 7, 5}, {.stride = {2, 1}, .padding = {3, 2}}, tolerance);
  add_conv(t, {1, 16, 16, 32}, {40, 32, 3, 3}, {.stride = 2, .padding = 1, .dilation = {1, 2}}, tolerance);
  add_conv(t, {1, 12, 12, 32}, {48, 16, 3, 3}, {.padding = 1, .groups = 2}, tolerance);
  add_conv(t, {3, 60, 64}, {48, 64, 1}, {}, tolerance);
  const auto numbers = [&](const shape& extents) { return tolerance < 1e-3 ? dense(t, extents) : t.any(extents); };
  t.add(
      "a residual", {numbers({1, 8, 8, 32}), numbers({32, 32, 3, 3}), numbers({32})},
      [](builder& b, const operands& x) {
        const id image = ops::to_channels_first(b, x[0], 2);
        const term y{b, ops::biased_conv(b, image, x[1], x[2], {.padding = 1})};
        return ops::to_channels_last(b, relu(y + term{b, image}), 2);
      },
      tolerance);
  return t;
}

/// Both libraries make an offer for it.
inline trial with_a_convolution_in_a_loop() {
  trial t;
  t.add("in a loop", {t.any({1, 8, 8, 32}), t.any({32, 32, 3, 3})}, [](builder& b, const operands& x) {
    return counted(
        b, x[0], [](term turn, term /*v*/) { return turn < 1.; },
        [&](id /*turn*/, id v) {
          return ops::to_channels_last(b, ops::conv(b, ops::to_channels_first(b, v, 2), x[1], {.padding = 1}), 2);
        });
  });
  return t;
}

}  // namespace support::on_device
