#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include <quiver/ops/loops.hpp>
#include <quiver/plan/group_launches.hpp>
#include <quiver/plan/plan.hpp>

// The work that a device is given: one part of a subgraph, optimised, with a place for each value.
//
// The nodes are the host's primitives, but nothing is packed. A `matmul` reads its right-hand matrices where they lie,
// as `product_of` says, and a `conv` has plain weights. Any `float32` operand or result may be stored in 16 bits: its
// operand's type then differs from what the node's expression says, and a load widens it and a store rounds it.

namespace quiver::detail::inline QUIVER_ISA::rt {

/// A launch is given an address for each base: these two, then the inputs', the outputs' and the constants'.
namespace device_base {
inline constexpr int literal = -1;  ///< no address: a number, which is no matrix, copy or selector
inline constexpr int arena = 0;
inline constexpr int status = 1;  ///< an int64 for each step that can fail
inline constexpr int first_argument = 2;
}  // namespace device_base

/// A dense tensor or a scalar. It starts on an element's boundary, and no more is promised.
struct device_operand {
  int base = device_base::arena;
  index offset = 0;  ///< in bytes. Of a literal: its bits
  tensor_type type{};
};

enum class device_action : std::uint8_t {
  compute,  ///< runs its node. An element-wise one, or `set_row`, may write where an input is
  copy,     ///< its input to its output, which has as many bytes
  group,    ///< runs the steps of its one region, which compute and wait for none of each other, in one launch
  branch,   ///< runs the region that its input selects: a bool, for which `true` is the first, or an int64
  loop,     ///< runs its first region, which sets its input, a bool; if that is true, its second; and so on
};

struct device_step {
  device_action kind = device_action::compute;
  const node* n = nullptr;
  device_operand output{};  ///< never empty. A group, a branch or a loop has none
  std::vector<device_operand> inputs{};
  /// A `gather`, or a branch by number, that meets a position out of range writes it here, and reads nothing by it. No
  /// such position is 0. A loop has the words of the steps within it, and ends once any is not 0.
  std::optional<device_operand> status{};
  std::vector<std::vector<device_step>> regions{};  ///< each runs in order
  block_range share{};                              ///< of a group's member
  std::vector<int> after{};  ///< of a plan's own steps, those that it must wait for if they do not run in order
};

/// What a device asks of its plans.
struct device_preferences {
  bool overlaps = false;         ///< independent steps may run at once, so they must not take turns in memory
  bool features_first = false;   ///< a `conv`'s weights are [features, height, width, channels], not features last
  bool matched_factors = false;  ///< a product whose weights have 16 bits needs its left operand in the same type
  /// If it takes groups: what a step needs of their launch. The step's operands have their types, but no places.
  std::function<launch_needs(const graph&, const device_step&)> needs_of{};
  launch_limits limits{};
};

struct device_plan {
  plan p;  ///< the nodes that the steps point to
  device_preferences preferences;
  std::vector<device_step> steps{};  ///< any status words are cleared by the first
  index arena_bytes = 0;
  std::vector<id> constants{};          ///< the values of `p` behind the last bases
  std::vector<const node*> fallible{};  ///< for each status word
};

/// A product, as a device sees it: for each turn of `batches`, [rows, depth] times [depth, columns], into the next rows
/// of the output. The left operand's rows are dense.
struct device_product {
  index rows = 0;
  index depth = 0;
  index columns = 0;
  index offset = 0;  ///< of the first right-hand matrix, in elements, as are all the strides
  index depth_stride = 0;
  index column_stride = 0;
  ops::loops batches{{}, {shape{}, shape{}}};  ///< with strides for the left operand and the right
};

inline device_product product_of(const graph& g, const node& n) {
  const auto at = [&](int k) { return g.attribute(n, k); };
  shape extents;
  shape left;
  shape right;
  for (int k = 6; k < n.attributes.count; k += 3) {
    extents.push_back(at(k));
    left.push_back(at(k + 1));
    right.push_back(at(k + 2));
  }
  return {at(0), at(1), at(2), at(3), at(4), at(5), {extents, {left, right}}};
}

/// Whether a `conv`'s weights lie as `device_preferences::features_first` asks. Its geometry is as on the host.
inline bool has_features_first(const graph& g, const node& n) { return g.attribute(n, n.attributes.count - 1) != 0; }

}  // namespace quiver::detail::inline QUIVER_ISA::rt
