#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include <quiver/runtime.hpp>
#include <quiver/runtime_print.hpp>

// Seeded graphs of many towers, some of them alike, which must give the same fused side by side as node by node.

namespace support {

class wide_graph {
  using value = quiver::runtime::value;

 public:
  /// Of an expected number's magnitude, or of 1 if that is more.
  static constexpr double tolerance = 2e-5;

  wide_graph(unsigned seed, int most_towers)
      : random_(seed), rows_(below(random_, 3) == 0 ? 3 : 1), width_(2 + below(random_, 19)) {
    value x = g_.input({"x"});
    if (below(random_, 4) == 0) {
      const auto turn = [&](auto now) {
        value sum = x;
        for (const value& one : towers(std::get<1>(now), most_towers))
          sum = sum + quiver::sum<1, quiver::keep_axes>(one);
        return std::tuple{std::get<0>(now) + 1, quiver::tanh(sum * 0.125F)};
      };
      outputs_ = {std::get<1>(
          quiver::while_loop(std::tuple{g_.constant(0), x}, [](auto now) { return std::get<0>(now) < 2; }, turn))};
    } else {
      outputs_ = towers(x, most_towers);
    }
    for (std::size_t k = 0; k < outputs_.size(); ++k) g_.output("y" + std::to_string(k), outputs_[k]);
  }

  /// Returns what was fused, in words.
  template <class Executor = quiver::serial>
  std::string check(quiver::runtime::options settings, const Executor& executor = {}) && {
    const quiver::runtime::graph net = g_.finish().value();
    const quiver::any_tensor x = numbers({rows_, width_});
    const auto run = [&](const quiver::runtime::model& model, const auto& how) {
      std::vector<quiver::runtime::datum> outputs(outputs_.size());
      model.instantiate(how).run_on({{quiver::runtime::datum::borrow(x.view()).value()}}, outputs).value();
      return outputs;
    };
    const auto fused = quiver::compile(net, quiver::runtime::all_kernels(), std::move(settings)).value();
    const auto found = run(fused, executor);
    const auto expected =
        run(quiver::compile(net, quiver::runtime::all_kernels(), {.op_by_op = true}).value(), quiver::serial{});
    for (std::size_t k = 0; k < found.size(); ++k) {
      CAPTURE(k);
      REQUIRE(found[k].type() == expected[k].type());
      CHECK(std::ranges::equal(
          found[k].template elements<float>(), expected[k].template elements<float>(),
          [](float is, float wanted) { return std::abs(is - wanted) <= tolerance * std::max(1.F, std::abs(wanted)); }));
    }
    return quiver::to_text(fused, {&x.type(), 1}, quiver::runtime::stage::fusion).value();
  }

 private:
  static std::int64_t below(std::mt19937& random, std::int64_t limit) {
    return static_cast<std::int64_t>(random()) % limit;
  }

  quiver::any_tensor numbers(const quiver::shape& extents) {
    std::vector<float> all(static_cast<std::size_t>(extents.size()));
    for (float& one : all) one = std::uniform_real_distribution{-0.6F, 0.6F}(random_);
    return quiver::any_tensor::from(all, extents).value();
  }

  value weight(const quiver::shape& extents) { return g_.constant(numbers(extents)); }

  /// Towers of one `design` differ only in their weights, and in which of their values are results.
  void add_tower(value input, std::mt19937 design, std::vector<value>& results) {
    value x = input;
    std::int64_t width = width_;
    for (std::int64_t left = 1 + below(design, 5); left > 0; --left) {
      const std::int64_t next = 1 + below(design, 13);
      switch (below(design, 9)) {
        case 0: x = quiver::matmul(x, weight({std::exchange(width, next), next})); break;
        case 1:
        case 2: x = quiver::tanh(quiver::linear(x, weight({next, std::exchange(width, next)}), weight({next}))); break;
        case 3: x = quiver::relu(quiver::matmul(x, weight({width, width})) + x); break;
        case 4: x = quiver::sigmoid((x * weight({})) + weight({rows_, 1})); break;
        case 5: x = x - quiver::sum<1, quiver::keep_axes>(x * weight({width})); break;
        case 6: x = quiver::softmax<1>(x + weight({rows_, width})); break;
        case 7: x = input * quiver::matmul(x, weight({std::exchange(width, width_), width_})); break;
        default: x = quiver::exp(x * weight({width})) * 0.5F;
      }
      if (left == 1 || below(random_, 12) == 0) results.push_back(x);
    }
  }

  std::vector<value> towers(value input, int most) {
    std::vector<value> results;
    for (std::int64_t designs = 1 + below(random_, 3); designs > 0; --designs) {
      const std::mt19937 design{random_()};
      for (std::int64_t count = 1 + below(random_, most); count > 0; --count) add_tower(input, design, results);
    }
    if (results.size() > 2 && below(random_, 2) == 0)
      results[0] = quiver::concat<1>(results[0], results[1], results[2]);
    return results;
  }

  std::mt19937 random_;
  std::int64_t rows_;
  std::int64_t width_;
  quiver::runtime::builder g_;
  std::vector<value> outputs_;
};

/// A device's cost model that fuses all that it may, in one way.
template <quiver::fusion Kind>
quiver::cost_model always(quiver::cost_model costs) {
  costs.decide = [](const quiver::cost_model& on, quiver::fusion_members members,
                    std::span<quiver::block_range> shares) {
    return Kind == quiver::fusion::block ? on.as_blocks(members, shares) : on.as_pipeline(members, shares);
  };
  return costs;
}

/// Each kind of fusion on a device, for so many graphs.
inline void try_wide_graphs(const quiver::runtime::accelerator& device, unsigned first_seed, unsigned count,
                            int most_towers) {
  const quiver::device kind = device.info().kind;
  std::string fused;
  for (unsigned seed = first_seed; seed < first_seed + count; ++seed) {
    CAPTURE(seed);
    const auto costs = seed % 2 == 0 ? always<quiver::fusion::block>(device.costs())
                                     : always<quiver::fusion::block_pipeline>(device.costs());
    fused += wide_graph{seed, most_towers}.check({.place = {kind}, .devices = {device}, .costs = {{kind, costs}}});
  }
  CHECK(fused.find("block fusion") != std::string::npos);
  CHECK(fused.find("block-pipeline fusion") != std::string::npos);
}

}  // namespace support
