#pragma once

#include <quiver/io/onnx/operators/catalogue.hpp>

// The one function that refers to every operator.

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

QUIVER_ONCE void add_every_operator(runtime::registry& to) {  // NOLINT(misc-definitions-in-headers)
  for (const entry& one : catalogue) add(to, one);
}

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
