#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include <quiver/ops/movement.hpp>

#include "support/device_trial.hpp"

// Every element-wise step and cast, on the values where they might go wrong. Each row of a case takes another step, so
// that a few fused kernels have them all.

namespace support::on_device {

using qv::detail::scalar_op;

template <class Enum>
std::vector<Enum> from_to(Enum first, Enum last) {
  std::vector<Enum> all;
  for (auto k = static_cast<int>(first); k <= static_cast<int>(last); ++k) all.push_back(static_cast<Enum>(k));
  return all;
}

/// [1, rows, edges²]. One that changes `slowly` meets the other in every pair of edges.
inline datum edges_of(dtype type, index rows, bool slowly) {
  const auto repeated = [&]<class T>(const std::vector<T>& edges) {
    const index count = std::ssize(edges);
    std::vector<T> all;
    for (index i = 0; i < rows * count * count; ++i)
      all.push_back(edges[static_cast<std::size_t>((slowly ? i / count : i) % count)]);
    return tensor_of<T>(type, {1, rows, count * count}, all);
  };
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (qv::detail::is_floating(type)) {
    // The last two lie just above a tie of a 16-bit float, by less than a float holds.
    return repeated(std::vector<double>{0,
                                        -0.,
                                        1,
                                        -1,
                                        0.5,
                                        -1.5,
                                        2.5,
                                        3,
                                        -7.25,
                                        127.5,
                                        -129,
                                        256,
                                        65520,
                                        0x1p31,
                                        -0x1p31,
                                        0x1p32,
                                        0x1p63,
                                        -0x1p64,
                                        infinity,
                                        -infinity,
                                        NAN,
                                        0x1.8p-23,
                                        1 + 0x1p-11 + 0x1p-40,
                                        1 + 0x1p-8 + 0x1p-40});
  }
  const index bits = 8L * qv::size_of(type);
  const auto least = static_cast<index>(std::uint64_t{1} << static_cast<unsigned>(bits - 1));
  return repeated(std::vector<index>{0, 1, -1, 2, -2, 3, 7, -7, 100, bits - 1, bits, 256, least, ~least, ~least - 1});
}

/// Adds a case whose row `k` is `step(b, k, x, y)`.
inline void add_rows(trial& t, std::string name, dtype type, index rows, const auto& step, double tolerance = 0) {
  std::vector<index> diagonal;
  for (index i = 0; i < rows * rows; ++i) diagonal.push_back(i / rows == i % rows ? 1 : 0);
  const auto body = [=](builder& b, const operands& x) {
    id all = step(b, 0, x[0], x[1]);
    for (index k = 1; k < rows; ++k)
      all = ops::where(b, ops::take_every(b, x[2], 0, k, 1, 1), step(b, static_cast<std::size_t>(k), x[0], x[1]), all);
    return all;
  };
  t.add(std::move(name),
        {edges_of(type, rows, false), edges_of(type, rows, true),
         tensor_of<index>(dtype::boolean, {rows, rows, 1}, diagonal)},
        body, tolerance);
}

inline void try_steps(const rt::accelerator& device) {
  trial t;
  for (const dtype type : from_to(dtype::boolean, dtype::float64)) {
    std::vector<scalar_op> steps = from_to(scalar_op::negate, scalar_op::not_equal);
    std::erase_if(steps, [&](scalar_op op) { return ops::misfit(op, type) != nullptr; });
    const auto step = [=](builder& b, std::size_t k, id x, id y) {
      const id z = arity(steps[k]) == 1 ? ops::unary(b, x, steps[k]) : ops::binary(b, x, y, steps[k]);
      return b.dtype_of_value(z) == type ? z : ops::cast(b, z, type);
    };
    add_rows(t, "steps", type, std::ssize(steps), step, type == dtype::float32 ? 2e-6 : 1e-14);
  }
  t.check(device);
}

inline void try_casts(const rt::accelerator& device) {
  trial t;
  for (const dtype type : from_to(dtype::boolean, dtype::bfloat16)) {
    for (const dtype widest : {dtype::int64, dtype::float64}) {
      const std::vector<dtype> targets =
          widest == dtype::int64 ? from_to(dtype::boolean, dtype::uint64) : from_to(dtype::float32, dtype::bfloat16);
      add_rows(t, "casts", type, std::ssize(targets), [=](builder& b, std::size_t k, id x, id /*y*/) {
        const id z = targets[k] == type ? x : ops::cast(b, x, targets[k]);
        return targets[k] == widest ? z : ops::cast(b, z, widest);
      });
    }
  }
  t.check(device);
}

}  // namespace support::on_device
