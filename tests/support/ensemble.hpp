#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <random>
#include <vector>

#include <quiver/quiver.hpp>

// Tiny networks of three layers that all see one input, and each give one number.

namespace support {

template <int Members, int Width>
struct ensemble {
  using input = quiver::tensor<float, 1, Width>;
  using votes = quiver::tensor<float, 1, Members>;

  /// For either scheduler. `hidden(x, member, layer)` and `last(x, member, layer)` are linear layers.
  static constexpr auto vote(auto x, auto hidden, auto last) {
    std::array<decltype(last(x, 0, 2)), Members> each{};
    for (int m = 0; auto& own : each) {
      own = last(quiver::relu(hidden(quiver::relu(hidden(x, m, 0)), m, 1)), m, 2);
      ++m;
    }
    return quiver::concat<1>(each);
  }

  template <int Outputs>
  static constexpr auto layer_of(quiver::builder& g) {
    return [&g](quiver::value<input> x, int m, int layer) {
      return quiver::linear(x, g.weight<quiver::tensor<float, Outputs, Width>>(quiver::label("w", m, ".", layer)),
                            g.weight<quiver::tensor<float, Outputs>>(quiver::label("b", m, ".", layer)));
    };
  }

  static constexpr auto body(quiver::builder& g, quiver::value<input> x) {
    return vote(x, layer_of<Width>(g), layer_of<1>(g));
  }

  quiver::weights weights;
  input x{};
  std::vector<double> expected;

  ensemble() {
    std::mt19937 random{Members};
    const auto draw = [&](int count) {
      std::vector<float> numbers(static_cast<std::size_t>(count));
      for (float& number : numbers) number = std::uniform_real_distribution{-0.5F, 0.5F}(random);
      return numbers;
    };
    const std::vector<float> given = draw(Width);
    std::ranges::copy(given, x.data());
    for (int m = 0; m < Members; ++m) {
      std::vector<double> now(given.begin(), given.end());
      for (int layer = 0; layer < 3; ++layer) {
        const int outputs = layer < 2 ? Width : 1;
        const std::vector<float> w = draw(outputs * Width);
        const std::vector<float> b = draw(outputs);
        weights.set(quiver::label("w", m, ".", layer), w, {outputs, Width}).value();
        weights.set(quiver::label("b", m, ".", layer), b, {outputs}).value();
        std::vector<double> next(b.begin(), b.end());
        for (std::size_t k = 0; k < w.size(); ++k) next[k / Width] += w[k] * now[k % Width];
        for (double& one : next) one = layer < 2 && one < 0 ? 0 : one;
        now = next;
      }
      expected.push_back(now[0]);
    }
  }
};

}  // namespace support
