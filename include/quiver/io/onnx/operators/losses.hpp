#pragma once

#include <array>

#include <quiver/io/onnx/operators/tensors.hpp>
#include <quiver/ops/normalize.hpp>

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

/// The loss for [batch, classes, ...], with the labels and any weights as inputs 1 and 2.
inline term negative_log_likelihood(const expansion& e, term log_probabilities) {
  const shape whole = shape_of(log_probabilities);
  require_rank(e, 0, 2);
  require_shape(e, 1, spliced(e.b, whole, 1, 2));
  if (!require_shape(e, 2, {whole[1]})) return log_probabilities;
  const term given = as(input(e, 1), dtype::int64);
  const term counts =
      has_attribute(e, "ignore_index") ? differ(given, integer(e, "ignore_index")) : equal(given, given);
  const term labels = only_where(counts, given);
  const term chosen = reshaped(taken_along(log_probabilities, regrouped(labels, 1, 1, {1}), 1), shape_of(labels));
  const term weights = only_where(counts, e.has(2) ? gathered(input(e, 2), labels) : chosen.number(1));
  const term losses = only_where(counts, -chosen * weights);
  const int mode = choice(e, "reduction", {"mean", "sum", "none"});
  if (mode == 2) return losses;
  const term total = summed(flattened(losses), 0);
  return mode == 1 ? total : total / summed(flattened(weights), 0);
}

inline void cross_entropy(expansion& e) {
  const term log_probabilities{e.b, ops::log_softmax(e.b, e[0], 1)};
  e.give(negative_log_likelihood(e, log_probabilities));
  e.give(log_probabilities, 1);
}

inline constexpr auto loss_operators = std::to_array<entry>({
    {"NegativeLogLikelihoodLoss",
     {"ttT", [](expansion& e) { e.give(negative_log_likelihood(e, input(e, 0))); }, "ignore_index:i reduction:s"}},
    {"SoftmaxCrossEntropyLoss", {"ttT", cross_entropy, "ignore_index:i reduction:s"}},
});

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
