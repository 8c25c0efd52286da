#pragma once

#include <quiver/core/dtype.hpp>
#include <quiver/core/expression.hpp>
#include <quiver/core/placement.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/ir/graph.hpp>
#include <quiver/ops/conv.hpp>
#include <quiver/ops/copies.hpp>

// Which nodes can give up precision.

namespace quiver::detail::inline QUIVER_ISA {

constexpr bool is_product(const node& n) { return n.op == opcode::matmul || n.op == opcode::conv; }

/// Whether a step of a map, or of a product's epilogue, needs all the digits or the range of a float.
constexpr bool is_sensitive(const graph& g, const node& n, const instruction& step) {
  using enum scalar_op;
  switch (step.op) {
    case exp:
    case log:
    case pow:
    case sqrt:
    case sin:
    case cos:
    case remainder:
    case floor:
    case ceil:
    case round: return true;
    case cast: return !is_floating(step.type);
    case divide: {  // by a single number, it only scales
      const instruction& divisor = g.instructions[n.program.first + step.b];
      if (divisor.op != operand || (is_product(n) && divisor.a == 0)) return true;
      return g.input_type(n, divisor.a + (is_product(n) ? 1 : 0)).shape.size() > 1;
    }
    default: return is_comparison(step.op);
  }
}

/// Whether any is.
constexpr bool has_sensitive_step(const graph& g, const node& n) {
  for (const instruction& step : g.instructions[n.program]) {
    if (is_sensitive(g, n, step)) return true;
  }
  return false;
}

/// Whether rounding a node's operands does no more harm than rounding its result. Of a product, that is said of its
/// epilogue.
constexpr bool passes_errors_on(const graph& g, const node& n) {
  const bool is_plain =
      n.op == opcode::view || n.op == opcode::map || n.op == opcode::pool || ops::is_movement(n.op) || is_product(n);
  return is_plain && !has_sensitive_step(g, n);
}

/// Whether padding a product's packed weights to whole vectors would take more room than 16 bits save.
constexpr bool has_few_columns(const ops::conv_geometry& sizes) { return sizes.features / sizes.groups < 8; }

/// The side of the largest of Winograd's squares that bears rounded weights. The next magnifies errors twentyfold.
inline constexpr index most_rounded_side = 2;

/// The type in which a node is asked to store its floats. What is computed once, ahead of the runs, is not rounded.
constexpr dtype format_of(const node& n) {
  if (n.region < run_region) return dtype::float32;
  if (n.placed.precision == precision::fp16) return dtype::float16;
  return n.placed.precision == precision::bf16 ? dtype::bfloat16 : dtype::float32;
}

}  // namespace quiver::detail::inline QUIVER_ISA
