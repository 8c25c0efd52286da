#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <quiver/backends/onednn/library.hpp>
#include <quiver/runtime/custom_operator.hpp>

namespace quiver::detail::inline QUIVER_ISA::dnn {

/// Where a firing finds a tensor.
struct place {
  enum class kind : std::uint8_t { input, output, scratch, constant };

  kind in = kind::scratch;
  std::size_t at = 0;         ///< which input or output, or how far into the scratch
  runtime::datum elements{};  ///< of a constant

  [[nodiscard]] const void* address(const runtime::kernel_call& call) const {
    switch (in) {
      case kind::input: return call.input(at).data;
      case kind::output: return call.output<float>(at).data();
      case kind::scratch: return call.scratch().data() + at;
      default: return elements.data();
    }
  }
};

struct argument {
  int role = 0;  ///< one of oneDNN's `DNNL_ARG_` numbers
  layout form;
  place where;
};

struct launch {
  owned<dnnl_primitive_t> primitive;
  std::vector<argument> arguments;
};

/// A part's primitives, in order. oneDNN's streams and tensors hold state, so each firing makes its own.
struct kernel {
  owned<dnnl_engine_t> engine;
  std::vector<launch> launches{};

  result<> operator()(const runtime::kernel_call& call) const {
    library dnnl{engine};
    const auto queue = dnnl.stream();
    std::vector<owned<dnnl_memory_t>> tensors;
    std::vector<dnnl_exec_arg_t> arguments;
    for (const launch& one : launches) {
      arguments.clear();
      for (const auto& [role, form, where] : one.arguments)
        arguments.push_back({role, tensors.emplace_back(dnnl.memory(form.get(), where.address(call))).get()});
      dnnl.call("to run a primitive", dnnl_primitive_execute, one.primitive.get(), queue.get(),
                static_cast<int>(arguments.size()), arguments.data());
    }
    dnnl.call("to run a primitive", dnnl_stream_wait, queue.get());
    return dnnl.outcome();
  }
};

}  // namespace quiver::detail::inline QUIVER_ISA::dnn
