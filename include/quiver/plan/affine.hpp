#pragma once

#include <utility>

#include <quiver/core/platform.hpp>
#include <quiver/ops/term.hpp>
#include <quiver/plan/rewriter.hpp>

namespace quiver::detail::inline QUIVER_ISA {

/// Element-wise steps that come to `head * gain + bias`, where a gain of 0 hides even a NaN.
struct affine_chain {
  id head = none;
  ids steps{};  ///< their results, from the first on. Each has the head's shape and, but for the last, one reader

  /// The steps from a value that `is_head` to `value`, whose other operands are all `allowed`. It has no head if there
  /// are none such.
  // NOLINTNEXTLINE(misc-no-recursion): by `most_steps`
  static constexpr affine_chain to(const rewriter& r, id value, const auto& is_head, const auto& allowed,
                                   int most_steps = 6) {
    using enum scalar_op;
    if (is_head(value)) return {value};
    const scalar_op op = r.step_of(value);
    if (most_steps == 0 || (op != where && (op < add || op > divide))) return {};
    const int first = op == where ? 1 : 0;
    for (int k = first; k <= (op == subtract || op == divide ? 0 : first + 1); ++k) {
      const id carried = r.source(value, k);
      if (r.readers(carried) > 1 || r.type(carried) != r.type(value) ||
          !allowed(r.source(value, 1 + (2 * first) - k)) || (op == where && !allowed(r.source(value))))
        continue;
      affine_chain chain = to(r, carried, is_head, allowed, most_steps - 1);
      if (chain.head != none) return chain.steps.push(value), chain;
    }
    return {};
  }

  /// Adds the nodes that compute the gain and the bias, given a gain for the head. They are no larger than the
  /// operands.
  [[nodiscard]] constexpr std::pair<id, id> collapse(rewriter& r, id gain) const {
    using enum scalar_op;
    const id zero = r.scalar(r.dtype_of_value(head), 0);
    id bias = zero;
    for (id carried = head; const id step : steps) {
      const scalar_op op = r.step_of(step);
      const int first = op == where ? 1 : 0;
      const bool comes_first = r.source(step, first) == carried;
      const id other = r.source(step, comes_first ? first + 1 : first);
      const auto choose = [&](id own, id otherwise) {
        if (!comes_first) std::swap(own, otherwise);
        return ops::where(r, r.source(step), own, otherwise);
      };
      if (op == where) {
        gain = choose(gain, zero);
        bias = choose(bias, other);
      } else {
        if (op >= multiply) gain = ops::binary(r, gain, other, op);
        if (op < multiply || bias != zero) bias = bias == zero && op == add ? other : ops::binary(r, bias, other, op);
      }
      carried = step;
    }
    return {gain, bias};
  }
};

}  // namespace quiver::detail::inline QUIVER_ISA
