#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <utility>

#include <quiver/io/onnx/limits.hpp>
#include <quiver/io/onnx/messages.hpp>

namespace quiver::detail::inline QUIVER_ISA::rt::onnx_file {

/// The first opset in which an operator is as it is in the oldest one that is supported.
inline int unchanged_since(std::string_view op) {
  constexpr std::array<std::pair<int, std::string_view>, 5> changes{
      {{2, " GlobalLpPool LpPool Pad Split "},
       {4, " Concat "},
       {5, " Reshape "},
       {6,
        " Abs Cast Ceil Clip Elu Exp Floor HardSigmoid InstanceNormalization LeakyRelu Log Max Mean Min Neg Reciprocal"
        " Relu Selu Sigmoid Sqrt Sum Tanh Tile "},
       {7,
        " Add And AveragePool BatchNormalization Div Dropout Equal GRU Gemm Greater LSTM Less Mul Or PRelu Pow RNN Sub"
        " Upsample Xor "}}};
  const std::string word = fmt::format(" {} ", op);
  for (const auto& [version, names] : changes) {
    if (names.find(word) != std::string_view::npos) return version;
  }
  return 1;
}

/// The opset that a node follows. A function's own imports come before the model's.
inline int opset_of(const node_message& n, const opset_imports& own, const opset_imports& of_model, faults& log) {
  const opset_imports& imports = own.contains(n.domain) ? own : of_model;
  const auto found = imports.find(n.domain);
  if (found == imports.end()) {
    if (n.domain.empty()) log.invalid("the model imports no opset for ONNX's operators");
    return 1;  // another domain's operator is still listed by name
  }
  const std::int64_t version = found->second;
  if (n.domain.empty() && (version > onnx_limits::newest_opset ||
                           (version < onnx_limits::oldest_opset && version < unchanged_since(n.op)))) {
    log.note(errc::unsupported, "it is of opset {}, and opsets {} to {} are supported", version,
             onnx_limits::oldest_opset, onnx_limits::newest_opset);
  }
  return static_cast<int>(std::clamp<std::int64_t>(version, 0, std::numeric_limits<int>::max()));
}

}  // namespace quiver::detail::inline QUIVER_ISA::rt::onnx_file
