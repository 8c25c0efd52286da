#pragma once

#include <memory>

#include <quiver/backends/onednn/options.hpp>
#include <quiver/runtime/delegate.hpp>

#if !defined(QUIVER_COMPILED_RUNTIME)
#include <quiver/backends/onednn/implementation.hpp>
#endif

namespace quiver::inline QUIVER_ISA::onednn {

/// For `runtime::options::delegates`. It claims fp32 products and convolutions with constant weights, pooling, and the
/// element-wise steps after them. Any models and threads may share it.
// NOLINTNEXTLINE(*-redundant-declaration)
QUIVER_ONCE std::shared_ptr<const runtime::delegate> delegate(const options& settings = {});

}  // namespace quiver::inline QUIVER_ISA::onednn
