#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include <quiver/io/onnx/operators/tensors.hpp>

// The operators that make a tensor from a few numbers.

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

inline void constant_of_shape(expansion& e) {
  const auto value = e.attributes.get<rt::datum>("value", rt::datum{0.0F});
  if (require(e.b, value.numeric() && value.type().shape.size() == 1, "the value must be one number"))
    e.give(expanded(reshaped({e.b, rt::add_constant(e.b, value)}, {}), shape_from(e.b, integers_in(e, 0))));
}

/// How many steps of `delta` from `start` fall short of `limit`. It saturates.
inline index steps_between(index start, index limit, index delta) {
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  const auto apart = [](index a, index b) {
    return static_cast<std::uint64_t>(std::max(a, b)) - static_cast<std::uint64_t>(std::min(a, b));
  };
  return static_cast<index>(std::min<std::uint64_t>((apart(start, limit) - 1) / apart(delta, 0), largest_count)) + 1;
}

inline void range(expansion& e) {
  const dtype type = e.type(0).dtype;
  const auto delta = single<double>(e, 2);
  const double steps = std::ceil((single<double>(e, 1) - single<double>(e, 0)) / delta);
  ops::require_same_dtype(e.b, e[0], e[1]);
  if (!ops::require_same_dtype(e.b, e[0], e[2]) ||
      !require(e.b, delta != 0 && !std::isnan(steps), "the step is 0, or a number is not finite"))
    return;
  const index count = is_floating(type) ? kernels::convert<index>(std::max(steps, 0.0))
                                        : steps_between(single(e, 0), single(e, 1), single(e, 2));
  if (require(e.b, count <= largest_count, "the result is too large"))
    e.give((as(counting(e.b, count), type) * reshaped(input(e, 2), {})) + reshaped(input(e, 0), {}));
}

inline void eye_like(expansion& e) {
  const auto [type, extents] = e.type(0);
  if (!require_rank(e, 0, 2, 2)) return;
  const term diagonal = coordinates(e.b, extents, 1) - coordinates(e.b, extents, 0);
  e.give(as(equal(diagonal, integer(e, "k")), dtype_attribute(e, "dtype", type)));
}

inline void one_hot(expansion& e) {
  const term given = as(input(e, 0), dtype::int64);
  const index depth = single(e, 1);
  const int axis = axis_among(e.b, integer(e, "axis", -1), rank_of(given) + 1);
  const shape extents = spliced(e.b, shape_of(given), axis, axis, {depth});
  if (!require_shape(e, 2, {2})) return;
  const term hot = regrouped(e.version < 11 ? given : choose(given < 0.0, given + depth, given), axis, axis, {1});
  e.give(choose(equal(hot, coordinates(e.b, extents, axis)), picked(input(e, 2), 0, 1), picked(input(e, 2), 0, 0)));
}

inline constexpr auto source_operators = std::to_array<entry>({
    {"ConstantOfShape", {"v", constant_of_shape, "value:t"}},
    {"EyeLike", {"t", eye_like, "dtype:i k:i"}},
    {"OneHot", {"tvt", one_hot, "axis:i"}},
    {"Range", {"vvv", range, "stash_type:i"}},
});

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
