#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <quiver/backends/generator/attention.hpp>
#include <quiver/backends/generator/elementwise.hpp>
#include <quiver/backends/generator/group.hpp>
#include <quiver/backends/generator/launch.hpp>
#include <quiver/backends/generator/movement.hpp>
#include <quiver/backends/generator/preamble.hpp>
#include <quiver/backends/generator/product.hpp>
#include <quiver/backends/generator/reduction.hpp>
#include <quiver/backends/generator/windows.hpp>
#include <quiver/ir/graph.hpp>
#include <quiver/runtime/device_plan.hpp>

// Writes a device's kernels from the primitives.

namespace quiver::detail::inline QUIVER_ISA::generator {

/// Why it has no kernel for a node, or null: an answer for `device_driver::lacks`. Branches and loops are the back
/// end's business, and it has nothing against them.
inline const char* lacks(const dialect& target, const graph& g, const node& n) {
  if (n.op == opcode::branch || n.op == opcode::loop || n.op == opcode::blank) return nullptr;
  constexpr std::array written{opcode::map,       opcode::reduce, opcode::matmul, opcode::conv,    opcode::normalize,
                               opcode::attention, opcode::pool,   opcode::gather, opcode::get_row, opcode::set_row};
  if (!ops::is_movement(n.op) && std::ranges::count(written, n.op) == 0) return "it has no kernel for this primitive";
  ids values{g.operands[n.inputs]};
  values.push(n.outputs.first);
  for (const id value : values) {
    const tensor_type& type = g.type(value).tensor;
    if (type.shape.bounded()) return "it takes no bounded extents";
    if (type.dtype == dtype::float64 && !target.has_float64) return "it has no float64";
  }
  if (n.op == opcode::gather && (g.attribute(n, 1) == 0 || g.output_type(n).shape.size() == 0))
    return "it cannot check positions in an empty tensor";
  return nullptr;
}

inline std::vector<launch> launches_of_one(const dialect& target, const graph& g, const rt::device_step& step) {
  const kernel_writer w{target, g, step};
  if (step.kind == rt::device_action::copy) return {copy(w)};
  if (step.status) return {gather(w, *step.status)};
  switch (step.n->op) {
    case opcode::map: return {map(w)};
    case opcode::reduce: return {reduce(w)};
    case opcode::matmul: return {matmul(w)};
    case opcode::conv: return {conv(w)};
    case opcode::normalize: return {normalize(w)};
    case opcode::attention: return {attention(w)};
    case opcode::pool: return {pool(w)};
    case opcode::concat: return concat(w);
    case opcode::pad: return {pad(w)};
    case opcode::get_row: return {get_row(w)};
    case opcode::set_row: return {set_row(w)};
    default: return {strided_copy(w)};
  }
}

/// For a step that computes, copies or is a group; `g` is its plan's. They must run in order. There may be none.
inline std::vector<launch> launches_of(const dialect& target, const graph& g, const rt::device_step& step) {
  if (step.kind != rt::device_action::group) return launches_of_one(target, g, step);
  std::vector<launch> members;
  for (const rt::device_step& one : step.regions[0]) members.push_back(launches_of_one(target, g, one).front());
  group_writer all{target, members};
  for (std::size_t k = 0; k < members.size(); ++k) all.add(members[k], step.regions[0][k].share);
  return {std::move(all).finish()};
}

/// Lets a device's plans have groups.
inline void offer_groups(const dialect& target, rt::device_preferences& to) {
  to.limits = {target.max_operands, target.shared_bytes, target.registers};
  to.needs_of = [target](const graph& g, const rt::device_step& step) {
    return needs_of(target, launches_of_one(target, g, step));
  };
}

/// Applies the epilogue of a `matmul` or a `conv` that has one, to the sums that a library has left in its output.
inline launch epilogue_of(const dialect& target, const graph& g, const rt::device_step& step) {
  return epilogue({target, g, step});
}

/// The distinct kernels of a plan, as one text to compile.
class source {
 public:
  explicit source(const dialect& target) : text_(preamble(target)) {}

  /// Returns the kernel's position in `names`.
  std::size_t add(const kernel& one) {
    const auto [at, fresh] = positions_.try_emplace(one.name, names_.size());
    if (fresh) {
      names_.push_back(one.name);
      for (const auto& [name, text] : one.members) text_ += members_.insert(name).second ? text : "";
      text_ += one.text;
    }
    return at->second;
  }

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

 private:
  std::string text_;
  std::vector<std::string> names_;
  std::map<std::string, std::size_t> positions_;
  std::set<std::string> members_;
};

}  // namespace quiver::detail::inline QUIVER_ISA::generator
