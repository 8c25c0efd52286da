#pragma once

#include <cstddef>
#include <vector>

#include <quiver/quiver.hpp>

#include "measure.hpp"

// An MLP and an LSTM in the DSL, and how they are timed.

namespace qv = quiver;

template <int... Extents>
using floats = qv::tensor<float, Extents...>;

/// A run goes through this many different inputs, so that no branch predictor learns them.
inline constexpr int samples = 2048;

template <int Out, int In>
constexpr auto dense(qv::builder g, qv::value<floats<In>> x) {
  return qv::linear(x, g.weight<floats<Out, In>>("weight"), g.weight<floats<Out>>("bias"));
}

/// A contestant that calls `step(input, output)` on each sample. It has `outputs` of its own, for the check.
template <int In, int Out>
auto over_samples(const std::vector<float>& inputs, std::vector<float>& outputs, auto step) {
  outputs.resize(std::size_t{samples} * Out);
  return [&inputs, &outputs, step]() mutable {
    for (std::size_t i = 0; i < samples; ++i) {
      const float* x = &inputs[i * In];
      float* y = &outputs[i * Out];
      bench::hide(x, y);
      step(x, y);
    }
  };
}

inline constexpr qv::graph mlp = [](qv::builder& g, qv::value<floats<16>> x) {
  return dense<4>(g.scope("3."), qv::relu(dense<64>(g.scope("2."), qv::relu(dense<64>(g.scope("1."), x)))));
};

inline constexpr qv::graph lstm = [](qv::builder& g, qv::value<floats<1>> x) {
  const auto hidden = g.state<floats<32>>("h");
  const auto cell = g.state<floats<32>>("c");
  const auto [h, c] = qv::lstm_cell(x, hidden.read(), cell.read(), g.weight<floats<128, 1>>("input.weight"),
                                    g.weight<floats<128, 32>>("hidden.weight"), g.weight<floats<128>>("input.bias"),
                                    g.weight<floats<128>>("hidden.bias"));
  hidden.write(h);
  cell.write(c);
  return dense<1>(g.scope("out."), h);
};
