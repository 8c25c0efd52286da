#pragma once

#include <cmath>
#include <utility>

#include "support/plain_array.hpp"

// The layers of neural networks in float64, each as the loop or the formula that defines it.

namespace plain {

/// For operands of two or more axes.
[[gnu::noinline]] inline array matmul(in a, in b) {
  shape left = a.shape;
  shape right = b.shape;
  left[left.rank - 1] = right[right.rank - 2] = 1;
  array y{broadcast(left, right), 0};
  for (const position& p : positions(y.shape)) {
    position row = p;
    position column = p;
    for (index k = 0; k < a.shape[left.rank - 1]; ++k) {
      row[p.rank - 1] = column[p.rank - 2] = k;
      y[p] += a[row] * b[column];
    }
  }
  return y;
}

inline array linear(in x, in w) { return matmul(x, transpose(w, {1, 0})); }

/// How a window moves along one axis.
struct sweep {
  index stride = 1;
  index padding = 0;
  index dilation = 1;

  [[nodiscard]] index at(index output, index tap) const { return (output * stride) + (tap * dilation) - padding; }

  [[nodiscard]] index outputs(index extent, index taps) const {
    index count = 0;
    while (at(count, taps - 1) < extent + padding) ++count;
    return count;
  }
};

inline bool inside(const position& p, const shape& image) {
  return p[2] >= 0 && p[2] < image[2] && p[3] >= 0 && p[3] < image[3];
}

/// [batch, channels, width] as an image of one row.
inline array as_image(in x) { return reshape(x, {x.shape[0], x.shape[1], 1, x.shape[2]}); }

/// `x` [batch, channels, height, width] with `w` [features, channels / groups, height, width].
[[gnu::noinline]] inline array conv2d(in x, in w, sweep down = {}, sweep across = {}, index groups = 1) {
  array y{{x.shape[0], w.shape[0], down.outputs(x.shape[2], w.shape[2]), across.outputs(x.shape[3], w.shape[3])}, 0};
  const auto taps = positions({w.shape[1], w.shape[2], w.shape[3]});
  for (const position& p : positions(y.shape)) {
    const index first_channel = p[1] / (w.shape[0] / groups) * w.shape[1];
    for (const position& t : taps) {
      const position from{p[0], first_channel + t[0], down.at(p[2], t[1]), across.at(p[3], t[2])};
      if (inside(from, x.shape)) y[p] += x[from] * w[{p[1], t[0], t[1], t[2]}];
    }
  }
  return y;
}

inline array conv1d(in x, in w, sweep across = {}, index groups = 1) {
  return drop(conv2d(as_image(x), as_image(w), {}, across, groups), {2});
}

/// A whole stream [time, channels], which was silent before, with `w` [features, channels, taps].
inline array causal_conv(in x, in w, index dilation) {
  array y{{x.shape[0], w.shape[0]}, 0};
  const auto taps = positions({w.shape[1], w.shape[2]});
  for (const position& p : positions(y.shape)) {
    for (const position& t : taps) {
      const index time = p[0] - ((w.shape[2] - 1 - t[1]) * dilation);
      if (time >= 0) y[p] += x[{time, t[0]}] * w[{p[1], t[0], t[1]}];
    }
  }
  return y;
}

/// Folds the part of each `window` [height, width] that is inside the image.
[[gnu::noinline]] inline array pool(in x, const shape& window, sweep down, sweep across, double first,
                                    double (*f)(double, double)) {
  array y{{x.shape[0], x.shape[1], down.outputs(x.shape[2], window[0]), across.outputs(x.shape[3], window[1])}, first};
  const auto taps = positions(window);
  for (const position& p : positions(y.shape)) {
    for (const position& t : taps) {
      const position from{p[0], p[1], down.at(p[2], t[0]), across.at(p[3], t[1])};
      if (inside(from, x.shape)) y[p] = f(y[p], x[from]);
    }
  }
  return y;
}

inline array max_pool(in x, const shape& window, sweep down, sweep across) {
  return pool(x, window, down, across, -infinity, larger);
}

inline array average_pool(in x, const shape& window, sweep down, sweep across, bool count_padding = true) {
  const array counts =
      count_padding ? static_cast<double>(window.size()) : pool({x.shape, 1}, window, down, across, 0, plus);
  return pool(x, window, down, across, 0, plus) / counts;
}

inline array log_softmax(in x, int axis) {
  const array shifted = x - max(x, {axis});
  return shifted - each(sum(each(shifted, std::exp), {axis}), std::log);
}

inline array softmax(in x, int axis) { return each(log_softmax(x, axis), std::exp); }

inline array rms_norm(in x, double epsilon) { return x / each(mean(x * x, {x.shape.rank - 1}) + epsilon, std::sqrt); }

/// For `q`, `k` and `v` of [batch, time, heads, size]. `bias` is added to the scores [batch, heads, queries, keys].
inline array attention(in q, in k, in v, double scale, in bias) {
  const array scores = (matmul(transpose(q, {0, 2, 1, 3}), transpose(k, {0, 2, 3, 1})) * scale) + bias;
  return transpose(matmul(softmax(scores, 3), transpose(v, {0, 2, 1, 3})), {0, 2, 1, 3});
}

inline array layer_norm(in x, axes over, in scale, in bias, double epsilon = 1e-5) {
  const array centred = x - mean(x, over);
  return (centred / each(mean(centred * centred, over) + epsilon, std::sqrt) * scale) + bias;
}

/// One number for each channel, shaped to broadcast against `x` [batch, channels, ...].
inline array per_channel(in numbers, in x) {
  shape column = numbers.shape;
  while (column.rank < x.shape.rank - 1) column.push_back(1);
  return reshape(numbers, column);
}

inline array batch_norm(in x, in scale, in bias, in average, in variance, double epsilon = 1e-5) {
  const array deviation = each(per_channel(variance, x) + epsilon, std::sqrt);
  return ((x - per_channel(average, x)) / deviation * per_channel(scale, x)) + per_channel(bias, x);
}

/// The next hidden state and the next cell state, for `x` [batch, in].
inline std::pair<array, array> lstm_cell(in x, in h, in c, in w, in u, in input_bias, in hidden_bias) {
  const array gates = linear(x, w) + input_bias + linear(h, u) + hidden_bias;
  const auto gate = [&](index k) { return slice(gates, 1, k * h.shape[1], (k + 1) * h.shape[1]); };
  const array cell = (sigmoid(gate(1)) * c) + (sigmoid(gate(0)) * tanh(gate(2)));
  return {sigmoid(gate(3)) * tanh(cell), cell};
}

inline array gru_cell(in x, in h, in w, in u, in input_bias, in hidden_bias) {
  const array from_input = linear(x, w) + input_bias;
  const array from_state = linear(h, u) + hidden_bias;
  const auto gate = [&](in gates, index k) { return slice(gates, 1, k * h.shape[1], (k + 1) * h.shape[1]); };
  const array reset = sigmoid(gate(from_input, 0) + gate(from_state, 0));
  const array update = sigmoid(gate(from_input, 1) + gate(from_state, 1));
  return ((1 - update) * tanh(gate(from_input, 2) + (reset * gate(from_state, 2)))) + (update * h);
}

}  // namespace plain
