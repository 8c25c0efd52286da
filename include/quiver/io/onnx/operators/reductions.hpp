#pragma once

#include <array>

#include <quiver/io/onnx/operators/tensors.hpp>

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

/// What a `Reduce` operator's settings say.
struct reducer {
  shape over;
  reduced result;

  term operator()(term x, reduction kind = reduction::sum) const { return folded(x, kind, over, result); }
};

template <term (*Formula)(const reducer&, term), int AxesAreInputSince>
void reduce(expansion& e) {
  const term x = input(e, 0);
  const integers given = listed(e, "axes", 1, AxesAreInputSince);
  const reducer how{axes_or_first(e.b, given, rank_of(x), flag(e, "noop_with_empty_axes") ? 0 : rank_of(x)),
                    reduced{flag(e, "keepdims", true)}};
  e.give(as(Formula(how, x), dtype_in(x)));
}

template <term (*Formula)(const reducer&, term), int AxesAreInputSince = 18>
inline constexpr rt::definition reduce_by{"tV", reduce<Formula, AxesAreInputSince>,
                                          "axes:I keepdims:i noop_with_empty_axes:i"};

template <reduction Kind>
term plainly(const reducer& fold, term x) {
  return fold(x, Kind);
}
inline term mean(const reducer& how, term x) { return averaged(x, how.over, how.result); }
inline term sum_of_magnitudes(const reducer& sum, term x) { return sum(abs(x)); }
inline term sum_of_squares(const reducer& sum, term x) { return sum(x * x); }
inline term euclidean_norm(const reducer& sum, term x) { return sqrt(sum_of_squares(sum, floating(x))); }
inline term log_of_sum(const reducer& sum, term x) { return log(sum(floating(x))); }

inline term log_of_exponentials(const reducer& sum, term any) {
  const term x = floating(any);
  const term peak = folded(x, reduction::maximum, sum.over);
  const term shift = only_where(abs(peak) < infinity, peak);
  const term total = log(sum(exp(x - shift)));
  return total + reshaped(shift, shape_of(total));
}

template <reduction Kind>
void find_extreme(expansion& e) {
  const term x = input(e, 0);
  const int axis = axis_attribute(e, 0);
  const index others = spliced(e.b, shape_of(x), axis, axis + 1).size();
  if (!require(e.b, shape_of(x)[axis] > 0 || others == 0, "the axis is empty")) return;
  const reduced result{flag(e, "keepdims", true)};
  if (!flag(e, "select_last_index")) return e.give(folded(x, Kind, {axis}, result));
  const term from_end = folded(reversed(x, axis), Kind, {axis}, result);
  e.give(like(from_end, shape_of(x)[axis] - 1) - from_end);
}

/// Running sums or products, in as many rounds as the axis's length has bits.
template <scalar_op Op>
void accumulate(expansion& e) {
  term x = input(e, 0);
  const int axis = axis_among(e.b, single(e, 1), rank_of(x));
  const index extent = shape_of(x)[axis];
  const auto shifted = [&, back = flag(e, "reverse")](index by) {
    return padded(part_of(x, axis, back ? by : 0, extent - by), axis, back ? 0 : by, back ? by : 0,
                  x.number(Op == scalar_op::add ? 0 : 1));
  };
  if (flag(e, "exclusive") && extent > 0) x.value = shifted(1);
  for (index reach = 1; reach < extent; reach *= 2) x.value = x.with(Op, shifted(reach));
  e.give(x);
}

inline constexpr auto reduction_operators = std::to_array<entry>({
    {"ArgMax", {"t", find_extreme<reduction::argmax>, "axis:i keepdims:i select_last_index:i"}},
    {"ArgMin", {"t", find_extreme<reduction::argmin>, "axis:i keepdims:i select_last_index:i"}},
    {"CumProd", {"tv", accumulate<scalar_op::multiply>, "exclusive:i reverse:i"}},
    {"CumSum", {"tv", accumulate<scalar_op::add>, "exclusive:i reverse:i"}},
    {"ReduceL1", reduce_by<sum_of_magnitudes>},
    {"ReduceL2", reduce_by<euclidean_norm>},
    {"ReduceLogSum", reduce_by<log_of_sum>},
    {"ReduceLogSumExp", reduce_by<log_of_exponentials>},
    {"ReduceMax", reduce_by<plainly<reduction::maximum>>},
    {"ReduceMean", reduce_by<mean>},
    {"ReduceMin", reduce_by<plainly<reduction::minimum>>},
    {"ReduceProd", reduce_by<plainly<reduction::product>>},
    {"ReduceSum", reduce_by<plainly<reduction::sum>, 13>},
    {"ReduceSumSquare", reduce_by<sum_of_squares>},
});

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
