#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <string>
#include <tuple>
#include <vector>

#include <quiver/ops/conv.hpp>
#include <quiver/ops/gather.hpp>
#include <quiver/ops/normalize.hpp>
#include <quiver/ops/pool.hpp>

#include "support/device_scalars.hpp"

// Each primitive, in shapes that do not fill their tiles and blocks.

namespace support::on_device {

using ops::reduction, ops::term;

/// A copy of floats, with every `period`th replaced.
inline datum sprinkled(const datum& x, std::size_t period, double with) {
  std::vector<double> numbers = qv::detail::rt::elements_as<double>(x);
  for (std::size_t i = period - 1; i < numbers.size(); i += period) numbers[i] = with;
  return tensor_of(x.type().dtype, x.type().shape, numbers);
}

inline void try_movement(const rt::accelerator& device) {
  trial t;
  t.add("broadcast operands", {t.any({3, 1, 5, 1}), t.any({7, 1, 11}), t.any({})},
        [](builder& b, const operands& x) { return (term{b, x[0]} * term{b, x[1]}) - term{b, x[2]} + 0.75; });
  t.add("broadcast", {t.any({3, 1, 37}, dtype::int16)},
        [](builder& b, const operands& x) { return ops::broadcast(b, x[0], {2, 3, 4, 37}); });
  for (const auto& [extents, type, axes] : std::vector<std::tuple<shape, dtype, shape>>{
           {{3, 33, 70}, dtype::float32, {0, 2, 1}},
           {{17, 2, 3, 40}, dtype::uint8, {3, 1, 2, 0}},
           {{2, 3, 2, 3, 2, 3, 2, 3}, dtype::bfloat16, {7, 2, 5, 0, 3, 6, 1, 4}}}) {
    t.add("transpose", {t.any(extents, type)},
          [order = axes](builder& b, const operands& x) { return ops::transpose(b, x[0], order); });
  }
  t.add("slice", {t.any({5, 20, 3}, dtype::int64)},
        [](builder& b, const operands& x) { return ops::slice(b, x[0], 1, 18, 2, -3); });
  t.add("concat", {t.any({3, 2, 5}), t.any({3, 0, 5}), t.any({3, 7, 5})},
        [](builder& b, const operands& x) { return ops::concat(b, x, 1); });
  std::vector<datum> many;
  for (index k = 0; k < 70; ++k) many.push_back(t.any({2, 1 + (k % 2)}, dtype::boolean));
  t.add("concat of many", many, [](builder& b, const operands& x) { return ops::concat(b, x, 1); });
  for (const qv::pad_mode mode : from_to(qv::pad_mode::constant, qv::pad_mode::wrap)) {
    t.add("pad", {t.any({4, 3, 5}), t.any({})},
          [=](builder& b, const operands& x) { return ops::pad_axes(b, x[0], x[1], {3, 0, 1}, {2, 0, 4}, mode); });
  }
  t.add("pad of nothing", {t.any({2, 0}, dtype::int32)},
        [](builder& b, const operands& x) { return ops::pad(b, x[0], b.scalar(-9), 1, 1, 2, qv::pad_mode::constant); });
  t.add("gather", {t.any({2, 5, 3}, dtype::float16), tensor_of(dtype::int8, {2, 2}, {4, -5, 0, -1})},
        [](builder& b, const operands& x) { return ops::gather(b, x[0], x[1], 1); });
  t.add("steps on constants alone", {t.any({4})},
        [](builder& b, const operands& x) { return term{b, x[0]} * (((term{b, b.scalar(2.0F)} + 3.) * 0.5) - 1.); });
  t.add("the most operands", std::vector(33, t.any({4})), [](builder& b, const operands& x) {
    term sum{b, x[0]};
    for (int k = 1; k < x.size; ++k) sum.value = sum + term{b, x[k]};
    return sum;
  });
  t.check(device);
}

inline void try_reductions(const rt::accelerator& device) {
  trial t;
  const auto add = [&](reduction kind, const datum& input, double tolerance = 0) {
    t.add(
        fmt::format("reduction {}", static_cast<int>(kind)), {input},
        [=](builder& b, const operands& x) { return ops::reduce(b, x[0], kind, 1, qv::reduced::dropped); }, tolerance);
  };
  constexpr double infinity = std::numeric_limits<double>::infinity();
  for (const reduction kind : from_to(reduction::sum, reduction::argmax)) {
    const double odd = kind == reduction::product ? infinity : NAN;
    add(kind, sprinkled(t.any({7, kind == reduction::product ? 9 : 300}), 701, odd), 1e-6);
    add(kind, t.any({3, 41, 5}, kind <= reduction::product ? dtype::int8 : dtype::uint64));
  }
  add(reduction::argmax, sprinkled(sprinkled(t.any({2, 90, 33}), 1, -infinity), 89, NAN));
  add(reduction::argmin, t.any({3, 5000}, dtype::boolean));
  add(reduction::minimum, t.any({40, 3}, dtype::boolean));
  add(reduction::maximum, t.any({3, 0, 2}, dtype::int16));
  add(reduction::argmin, t.any({3, 0}, dtype::float64));
  add(reduction::sum, sprinkled(t.any({2, 150'001}), 1, 0.1), 2e-6);  // a plain loop would be out by 1e-3

  for (const shape& extents : {shape{5, 37}, shape{2, 1, 5000}}) {
    const index columns = extents[extents.rank - 1];
    t.add(
        "softmax", {sprinkled(t.any(extents), 11, -infinity), t.any({columns})},
        [](builder& b, const operands& x) { return term{b, ops::softmax(b, x[0], -1)} * term{b, x[1]} * 100.; }, 1e-5);
    t.add(
        "layer norm", {t.any(extents), t.any({columns}), t.any({columns})},
        [](builder& b, const operands& x) { return ops::layer_norm(b, x[0], x[1], x[2], b.scalar(1e-3F)); }, 1e-5);
  }
  t.add(
      "RMS norm", {t.any({3, 64})},
      [](builder& b, const operands& x) {
        const term v{b, x[0]};
        return v / sqrt(term{b, ops::mean(b, v * v, -1, qv::keep_axes)} + 0.5);
      },
      1e-5);
  t.check(device);
}

inline void add_products(trial& t, double tolerance) {
  for (const auto [rows, depth, columns] :
       {std::array<index, 3>{1, 64, 64}, {3, 300, 301}, {37, 45, 70}, {19, 200, 9}, {70, 17, 1}}) {
    for (const bool transposed : {false, true}) {
      const datum w = t.any(transposed ? shape{columns, depth} : shape{depth, columns});
      t.add(
          "product with an epilogue",
          {t.any({rows, depth}), w, t.any({columns}), t.any({rows, 1}), t.any({rows, columns})},
          [=](builder& b, const operands& x) {
            const term sums{b, ops::product(b, x[0], x[1], transposed)};
            return relu((sums * term{b, x[3]}) + term{b, x[2]}) - (term{b, x[4]} * 0.5);
          },
          tolerance);
    }
  }
}

inline void try_products(const rt::accelerator& device) {
  trial t;
  add_products(t, 0);
  const auto plain = [](builder& b, const operands& x) { return ops::matmul(b, x[0], x[1]); };
  t.add("large tiles", {t.any({4, 260, 19}), t.any({4, 19, 130})}, plain);
  t.add("middling tiles", {t.any({9, 65, 33}, dtype::float64), t.any({9, 33, 67}, dtype::float64)}, plain);
  t.add("broadcast batches", {t.any({2, 1, 9, 5}), t.any({3, 5, 11})}, plain);
  t.add("integers", {t.any({10, 21}, dtype::int8), t.any({21, 9}, dtype::int8)}, plain);
  t.add("wide integers", {t.any({2, 21}, dtype::int64), t.any({21, 3}, dtype::int64)}, plain);
  t.add("no depth", {t.any({9, 0}), t.any({0, 9})}, plain);
  t.add("a strided right operand", {t.any({3, 30, 40}), t.any({7, 3, 40})}, [](builder& b, const operands& x) {
    return ops::matmul(b, x[0], ops::slice(b, ops::transpose(b, x[1], {1, 2, 0}), 2, -1, 0, -2));
  });
  t.check(device);
}

/// Has the channels last before and after, as within a network.
inline void add_conv(trial& t, const shape& image, const shape& filter, qv::conv_options options,
                     double tolerance = 0) {
  t.add(
      "convolution", {t.any(image), t.any(filter), t.any({filter[0]})},
      [=](builder& b, const operands& x) {
        const int spatial = filter.rank - 2;
        const id y = ops::biased_conv(b, ops::to_channels_first(b, x[0], spatial), x[1], x[2], options);
        return ops::to_channels_last(b, relu(term{b, y}), spatial);
      },
      tolerance);
}

inline void try_windows(const rt::accelerator& device) {
  trial t;
  add_conv(t, {2, 13, 11, 3}, {10, 3, 5, 3}, {.stride = {2, 1}, .padding = {2, 1}});
  add_conv(t, {1, 8, 8, 20}, {17, 20, 3, 3}, {.stride = 2, .padding = 2, .dilation = {1, 2}});
  add_conv(t, {1, 9, 9, 32}, {48, 16, 3, 3}, {.padding = 1, .groups = 2});
  add_conv(t, {1, 7, 9, 33}, {33, 1, 3, 3}, {.padding = 1, .groups = 33});
  add_conv(t, {3, 30, 6}, {9, 2, 4}, {.stride = 3, .padding = 5, .dilation = 2, .groups = 3});
  add_conv(t, {2, 5}, {3, 5, 7}, {.padding = 3});
  const auto add_pool = [&](const datum& image, ops::pooling kind, qv::pool_options options) {
    t.add(
        "pool", {image},
        [=](builder& b, const operands& x) {
          const int spatial = image.type().shape.rank - 2;
          return ops::to_channels_last(b, ops::pool(b, ops::to_channels_first(b, x[0], spatial), kind, options),
                                       spatial);
        },
        1e-6);
  };
  add_pool(sprinkled(t.any({2, 9, 8, 5}), 97, NAN), ops::pooling::maximum, {.size = 3, .stride = 2, .padding = 1});
  add_pool(t.any({2, 2, 3}, dtype::int8), ops::pooling::maximum, {.stride = 1, .padding = 2, .dilation = 4});
  for (const bool counts : {false, true}) {
    add_pool(t.any({1, 7, 6, 3}), ops::pooling::average,
             {.size = {3, 2}, .stride = 1, .padding = 1, .dilation = {1, 2}, .count_padding = counts});
  }
  t.check(device);
}

/// The operands are [batch, position, head, element], and a mask that is added to the scores.
inline id attention_of(builder& b, const operands& x, bool guarded) {
  const auto heads = [&](id v) { return ops::transpose(b, v, {0, 2, 1, 3}); };
  const term scores{b, ops::matmul(b, heads(x[0]), ops::transpose(b, x[1], {0, 2, 3, 1}))};
  term weights{b, ops::softmax(b, (scores * 0.25) + term{b, x[3]}, -1)};
  if (guarded) weights.value = choose(weights.with(scalar_op::not_equal, weights), weights.number(0), weights);
  return heads(ops::matmul(b, weights, heads(x[2])));
}

inline void try_attention(const rt::accelerator& device) {
  trial t;
  constexpr double hidden = -std::numeric_limits<double>::infinity();
  // Batch, heads, heads of keys, queries, keys, depth and width.
  for (const auto [batch, heads, shared, queries, keys, depth, width] :
       {std::array<index, 7>{2, 3, 3, 37, 70, 8, 5}, {1, 3, 1, 1, 200, 17, 70}, {1, 1, 1, 9, 20, 256, 130}}) {
    t.add(
        "attention",
        {t.any({batch, queries, heads, depth}), t.any({batch, keys, shared, depth}),
         t.any({batch, keys, shared, width}), sprinkled(t.any({batch, 1, 1, keys}), 3, hidden)},
        [](builder& b, const operands& x) { return attention_of(b, x, false); }, 2e-5);
  }
  for (const bool guarded : {false, true}) {
    t.add(
        "attention to nothing",
        {t.any({1, 9, 1, 12}), t.any({1, 9, 1, 12}), t.any({1, 9, 1, 12}), sprinkled(t.any({9, 1}), 4, hidden)},
        [=](builder& b, const operands& x) { return attention_of(b, x, guarded); }, 2e-5);
  }
  t.check(device);
}

}  // namespace support::on_device
