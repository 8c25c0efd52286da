#pragma once

#include <quiver/core/platform.hpp>
#include <quiver/kernels/destination.hpp>
#include <quiver/kernels/stacked_product.hpp>
#include <quiver/ops/epilogue.hpp>
#include <quiver/ops/primitive.hpp>

// The primitive that parallel fusion puts in place of many small products. It has no attributes.

namespace quiver::detail::inline QUIVER_ISA::ops {

template <index Rows, index Depth, index Columns, index Members, class Epilogue>
struct stacked_matmul_kernel {
  static constexpr index units = Rows;
  template <class T>
  static constexpr index grain = 1;

  template <class T>
  QUIVER_KERNEL static void run(T* y, auto work, const T* x, const T* w, const auto*... extra) {
    const void* const operands[]{nullptr, extra...};  // NOLINT(*-avoid-c-arrays)
    kernels::stacked_product(x, w, fixed<Depth>{}, fixed<Columns>{}, fixed<Members>{},
                             kernels::destination<T, Epilogue>{y, Members, reading<Epilogue>(operands)}, work);
  }
};

template <>
struct primitive<opcode::stacked_matmul> {
  template <class Site>
  static auto kernel() -> stacked_matmul_kernel<Site::output.shape[0], Site::input(1).shape[0], Site::output.shape[1],
                                                Site::output.shape[2], epilogue_of<Site, 2>>;
};

}  // namespace quiver::detail::inline QUIVER_ISA::ops
