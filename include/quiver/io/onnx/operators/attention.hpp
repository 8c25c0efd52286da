#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include <quiver/io/onnx/operators/tensors.hpp>
#include <quiver/ops/normalize.hpp>

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

/// Input `k` as [batch, heads, time, size]. One of [batch, time, heads * size] needs an attribute for its heads.
inline term by_heads(const expansion& e, int k, std::string_view attribute) {
  const term x = input(e, k);
  if (!require_rank(e, k, 3, 4) || rank_of(x) == 4) return x;
  const index heads = integer(e, attribute);
  if (heads <= 0 || shape_of(x)[2] % heads != 0) return refuse(e.b, attribute, " must divide the last axis"), x;
  return moved(regrouped(x, 2, 3, {heads, shape_of(x)[2] / heads}), 2, 1);
}

/// The reverse, if the first input has three axes.
inline term like_first_input(const expansion& e, term y) {
  return e.type(0).shape.rank == 4 ? y : regrouped(moved(y, 1, 2), 2, 4, {times(shape_of(y)[1], shape_of(y)[3])});
}

namespace attention_input {
inline constexpr int mask = 3;
inline constexpr int past_keys = 4;
inline constexpr int past_values = 5;
inline constexpr int lengths = 6;
}  // namespace attention_input

/// Whether each query may see each key, by their positions alone.
inline term visible_keys(const expansion& e, const shape& scores) {
  namespace at = attention_input;
  const term key = counting(e.b, scores[3]);
  term query = coordinates(e.b, scores, 2) + (e.has(at::past_keys) ? e.type(at::past_keys).shape[2] : index{0});
  term visible{e.b, e.b.scalar(true)};
  if (e.has(at::lengths) && require_shape(e, at::lengths, {scores[0]})) {
    const term lengths = along(as(input(e, at::lengths), dtype::int64), 0, 4);
    if (!e.has(at::past_keys)) query.value = query + lengths - scores[2];
    visible.value = key < lengths;
  }
  const index back = integer(e, "left_window_size", -1);
  const index ahead = flag(e, "is_causal") ? 0 : integer(e, "right_window_size", -1);
  if (back >= 0) visible.value = visible && query - key <= back;
  if (ahead >= 0) visible.value = visible && key - query <= ahead;
  return visible;
}

/// What is added to the scores: any mask, and minus infinity for a key that cannot be seen.
inline term attention_bias(const expansion& e, term scores) {
  const term hidden = scores.number(-infinity);
  term bias = scores.number(0);
  if (e.has(attention_input::mask) && require_rank(e, attention_input::mask, 1, 4)) {
    const term mask = input(e, attention_input::mask);
    const int last = rank_of(mask) - 1;
    bias.value = dtype_in(mask) == dtype::boolean ? choose(mask, bias, hidden) : as(mask, dtype_in(scores));
    if (e.version >= 24) bias.value = padded(bias, last, 0, shape_of(scores)[3] - shape_of(mask)[last], hidden);
  }
  return choose(visible_keys(e, shape_of(scores)), fitted(bias, scores), hidden);
}

/// `x` [batch, heads, rows, depth] times `shared`, each of whose heads serves a group of those.
inline term grouped_product(term x, term shared, bool transposes) {
  const shape from = shape_of(x);
  const index groups = shape_of(shared)[1];
  if (!require(x.b, rank_of(shared) == 4 && shape_of(shared)[0] == from[0] && groups > 0 && from[1] % groups == 0,
               "the batches differ, or the keys' heads do not divide the queries'"))
    return x;
  const term rows = regrouped(x, 1, 3, {groups, from[1] / groups * from[2]});
  return regrouped({x.b, ops::product(x.b, rows, shared, transposes)}, 1, 3, {from[1], from[2]});
}

inline void attention(expansion& e) {
  namespace at = attention_input;
  const auto with_past = [&](int k, int past) {
    const term latest = by_heads(e, k, "kv_num_heads");
    return e.has(past) ? joined(e.b, {e[past], latest}, 2) : latest;
  };
  const term queries = by_heads(e, 0, "q_num_heads");
  const term keys = with_past(1, at::past_keys);
  const term values = with_past(2, at::past_values);
  if (!ops::require_floating(e.b, queries)) return;
  const double scale = number(e, "scale", 1 / std::sqrt(static_cast<double>(shape_of(queries)[3])));
  const double cap = number(e, "softcap", 0);
  const term scores = grouped_product(queries * scale, keys, true);
  const term capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  const term bias = attention_bias(e, scores);
  const term biased = capped + bias;
  const term sees_any = (rank_of(bias) == 0 ? bias : folded(bias, reduction::maximum, {rank_of(bias) - 1})) > -infinity;
  const dtype precision = integer(e, "softmax_precision") == 11 ? dtype::float64 : dtype_in(scores);
  const term weights = only_where(sees_any, as({e.b, ops::softmax(e.b, as(biased, precision), -1)}, dtype_in(scores)));
  e.give(like_first_input(e, as(grouped_product(as(weights, dtype_in(values)), values, false), dtype_in(queries))));
  e.give(keys, 1);
  e.give(values, 2);
  const ids stages{scores, capped, biased, weights};
  const index shown = integer(e, "qk_matmul_output_mode");
  if (require(e.b, shown >= 0 && shown < stages.size, "the qk_matmul_output_mode must be from 0 to 3"))
    e.give(stages[static_cast<int>(shown)], 3);
}

inline void rotary_embedding(expansion& e) {
  const term x = by_heads(e, 0, "num_heads");
  const index size = shape_of(x)[3];
  const index turned = flag(e, "rotary_embedding_dim") ? integer(e, "rotary_embedding_dim") : size;
  if (!require(e.b, turned >= 0 && turned <= size && turned % 2 == 0,
               "the rotated part must be even, and within a head"))
    return;
  const index pairs = turned / 2;
  const bool interleaved = flag(e, "interleaved");
  const term first = part_of(x, 3, 0, pairs, interleaved ? 2 : 1);
  const term second = part_of(x, 3, interleaved ? 1 : pairs, pairs, interleaved ? 2 : 1);
  const auto table_of = [&](int k) {
    const term rows = e.has(3) ? gathered(input(e, k), input(e, 3)) : input(e, k);
    require(e.b, rank_of(rows) == 3 && shape_of(rows)[2] == pairs,
            "a cache must have a number for each position and pair");
    return fitted(regrouped(rows, 1, 1, {1}), first);
  };
  const term cosine = table_of(1);
  const term sine = table_of(2);
  const int side = interleaved ? 4 : 3;
  const term both = joined(e.b,
                           {regrouped((cosine * first) - (sine * second), side, side, {1}),
                            regrouped((sine * first) + (cosine * second), side, side, {1})},
                           side);
  const term rotated = regrouped(both, 3, 5, {turned});
  e.give(
      like_first_input(e, turned == size ? rotated : joined(e.b, {rotated, part_of(x, 3, turned, size - turned)}, 3)));
}

inline constexpr auto attention_operators = std::to_array<entry>({
    {"Attention",
     {"tttTTTT", attention,
      "is_causal:i kv_num_heads:i left_window_size:i q_num_heads:i qk_matmul_output_mode:i right_window_size:i scale:f "
      "softcap:f softmax_precision:i"},
     "stores all the scores, and copies the past; the softmax is in float32 at least"},
    {"RotaryEmbedding", {"tttT", rotary_embedding, "interleaved:i num_heads:i rotary_embedding_dim:i"}},
});

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
