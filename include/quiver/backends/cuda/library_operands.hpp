#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <quiver/ops/epilogue.hpp>
#include <quiver/runtime/device_plan.hpp>

namespace quiver::detail::inline QUIVER_ISA::cu {

/// What cuBLASLt and cuDNN can do as they store their sums: `relu(sums + residual + bias)`, or any part of it.
struct library_epilogue {
  std::optional<rt::device_operand> residual{};
  std::optional<rt::device_operand> bias{};  ///< one for each column
  bool relu = false;

  /// Nothing if the step's epilogue does anything else, or reads another dtype than it writes.
  static std::optional<library_epilogue> of(const graph& g, const rt::device_step& step) {
    library_epilogue found;
    if (step.n->program.count == 0) return found;
    const list<instruction> program = g.instructions[step.n->program];
    const instruction last = program[program.size - 1];
    found.relu = last.op == scalar_op::relu;
    std::vector<int> terms{found.relu ? last.a : program.size - 1};
    int sums = 0;
    while (!terms.empty()) {
      const instruction term = program[terms.back()];
      terms.pop_back();
      if (term.op == scalar_op::add) {
        terms.insert(terms.end(), {term.a, term.b});
        continue;
      }
      if (term.op != scalar_op::operand) return {};
      if (term.a == 0 ? ++sums > 1 : !found.add(step.inputs[std::size_t{1} + term.a], step.output.type)) return {};
    }
    return sums == 1 ? std::optional{found} : std::nullopt;
  }

 private:
  bool add(const rt::device_operand& term, const tensor_type& output) {
    if (term.base == rt::device_base::literal || term.type.dtype != output.dtype) return false;
    if (!bias && ops::layout_of(term.type.shape, output.shape) == ops::operand_layout::per_column)
      return bias = term, true;
    if (!residual && term.type.shape.size() == output.shape.size()) return residual = term, true;
    return false;
  }
};

/// A product or a convolution, as a library is asked for it.
struct library_operands {
  rt::device_operand y;
  rt::device_operand x;
  rt::device_operand w;
  library_epilogue after{};

  /// In the order in which a library's action is given them. What is not there is stood for by `y`.
  enum position : std::uint8_t { y_at, x_at, w_at, residual_at, bias_at, workspace_at };

  [[nodiscard]] std::vector<rt::device_operand> with(const rt::device_operand& workspace) const {
    return {y, x, w, after.residual.value_or(y), after.bias.value_or(y), workspace};
  }
};

}  // namespace quiver::detail::inline QUIVER_ISA::cu
