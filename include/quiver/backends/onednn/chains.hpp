#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <oneapi/dnnl/dnnl_types.h>

#include <quiver/backends/onednn/options.hpp>
#include <quiver/ops/epilogue.hpp>
#include <quiver/runtime/delegate.hpp>

// Which nodes oneDNN claims, and which of them are one primitive.

namespace quiver::detail::inline QUIVER_ISA::dnn {

using runtime::offered_node;
using operand = offered_node::operand;
using origin = offered_node::origin;

/// An element-wise operator that can be a post-op.
struct post_op {
  std::string_view op;
  dnnl_alg_kind_t kind;
  bool commutes;
  bool keeps_nan;
};

inline constexpr std::array<post_op, 9> post_ops{{{"add", dnnl_binary_add, true, true},
                                                  {"subtract", dnnl_binary_sub, false, true},
                                                  {"multiply", dnnl_binary_mul, true, true},
                                                  {"divide", dnnl_binary_div, false, true},
                                                  {"minimum", dnnl_binary_min, true, false},
                                                  {"maximum", dnnl_binary_max, true, false},
                                                  {"relu", dnnl_eltwise_relu, false, false},
                                                  {"tanh", dnnl_eltwise_tanh, false, false},
                                                  {"sigmoid", dnnl_eltwise_logistic, false, false}}};

/// An element-wise node, as a step that follows one of its operands.
struct step {
  const offered_node* node;
  const post_op* does;
  const operand* follows;
  const operand* other = nullptr;  ///< if it has two
  ops::operand_layout lies{};      ///< of that one
};

inline bool is_private(const operand& one) { return one.from == origin::claimed && one.sole_use; }

/// If it can follow either operand, it follows one that only it reads.
inline std::optional<step> step_of(const offered_node& n) {
  const auto* const does = std::ranges::find(post_ops, n.op, &post_op::op);
  if (does == post_ops.end() || n.output.shape.rank == 0) return {};
  if (n.inputs.size() == 1) return step{&n, does, n.inputs.data()};
  std::optional<step> found;
  for (std::size_t k = 0; k < (does->commutes ? 2U : 1U) && !(found && is_private(*found->follows)); ++k) {
    auto lies = ops::layout_of(n.inputs[1 - k].type.shape, n.output.shape);
    if (lies == ops::operand_layout::per_row && n.output.shape[n.output.shape.rank - 1] == 1)
      lies = ops::operand_layout::full;
    if (lies && lies != ops::operand_layout::per_row && n.inputs[k].type.bytes() == n.output.bytes())
      found = step{&n, does, &n.inputs[k], &n.inputs[1 - k], *lies};
  }
  return found;
}

inline bool is_pooling(const offered_node& n) { return n.op.ends_with("_pool"); }

inline bool claims(const offered_node& n, const onednn::options& settings) {
  if (n.output.dtype != dtype::float32 || n.precision != precision::fp32) return false;
  const auto is_worth = [&](index each) { return times(n.output.shape.size(), each) >= settings.least_work; };
  if (is_pooling(n)) {
    // A dilated window may miss the image, and what that gives is each library's own.
    const auto window = n.attributes.get<runtime::attributes::integers>("window");
    return (settings.assumes_finite || n.op != "max_pool") && is_worth(window[0] * window[1]) &&
           n.attributes.get<runtime::attributes::integers>("dilations") == runtime::attributes::integers{1, 1};
  }
  if (n.op == "matmul" || n.op == "conv") {
    // Products of two computed operands are mostly attention's, which the built-in kernels take as a whole.
    const shape& weights = n.inputs[1].type.shape;
    return n.inputs[1].from == origin::constant && (n.op == "conv" || weights.rank == 2) &&
           is_worth(weights.size() / n.output.shape[n.output.shape.rank - 1]);
  }
  const std::optional<step> after = step_of(n);
  return after && is_private(*after->follows) && (settings.assumes_finite || after->does->keeps_nan);
}

/// One primitive.
struct chain {
  const offered_node* head = nullptr;  ///< null if the first step's operand is made elsewhere
  std::vector<step> steps{};
  std::size_t last = 0;  ///< the node whose output it writes

  [[nodiscard]] const operand& source() const { return head != nullptr ? head->inputs[0] : *steps.front().follows; }
};

/// Each runs in the place of its last node, where all that its steps read is ready.
inline std::vector<chain> chains_of(std::span<const offered_node> nodes) {
  constexpr std::size_t most_steps = 32;  // oneDNN's limit
  std::vector<std::optional<chain>> ending_at(nodes.size());
  for (std::size_t k = 0; k < nodes.size(); ++k) {
    chain made{&nodes[k]};
    if (const std::optional<step> after = step_of(nodes[k])) {
      made = {};
      if (is_private(*after->follows)) {
        std::optional<chain>& before = ending_at[after->follows->position];
        if (before && before->steps.size() < most_steps) {
          made = *std::move(before);
          before.reset();
        }
      }
      made.steps.push_back(*after);
    }
    made.last = k;
    ending_at[k] = std::move(made);
  }
  std::vector<chain> all;
  for (std::optional<chain>& one : ending_at) {
    if (one) all.push_back(*std::move(one));
  }
  return all;
}

}  // namespace quiver::detail::inline QUIVER_ISA::dnn
