#pragma once

#include <quiver/core/expression.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/ir/graph.hpp>

// Which nodes can give up precision.

namespace quiver::detail::inline QUIVER_ISA {

/// Whether a step can turn a small relative error in its arguments into a large one.
constexpr bool magnifies_errors(const instruction& step) {
  using enum scalar_op;
  switch (step.op) {
    case exp:
    case log:
    case pow:
    case sin:
    case cos:
    case remainder:
    case floor:
    case ceil:
    case round: return true;
    case cast: return !is_floating(step.type);
    default: return is_comparison(step.op);
  }
}

/// Why a primitive's operands and result stay in fp32 whatever was asked for it, or null if they need not.
constexpr const char* keeps_fp32(const graph& g, const node& n) {
  bool sensitive = n.op == opcode::reduce || n.op == opcode::normalize || n.op == opcode::attention;
  if (n.op == opcode::map) {
    for (const instruction& step : g.instructions[n.program]) sensitive = sensitive || magnifies_errors(step);
  }
  return sensitive ? "it is sensitive to rounding" : nullptr;
}

}  // namespace quiver::detail::inline QUIVER_ISA
