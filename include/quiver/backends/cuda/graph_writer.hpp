#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include <quiver/backends/cuda/task.hpp>
#include <quiver/runtime/device_driver.hpp>

namespace quiver::detail::inline QUIVER_ISA::cu {

/// Writes tasks into a CUDA graph, for one set of addresses.
///
/// Our kernels are added as nodes. Only a library's call is captured, on a stream that is kept for that, and into a
/// graph of its own, which becomes a child. So the user's stream is never captured, and a failure spoils nothing else.
class graph_writer {
 public:
  graph_writer(calls& call, CUstream capturing, std::span<const rt::device_address> bases)
      : call_(call), gpu_(call.gpu), capturing_(capturing), bases_(bases) {}

  owned<CUgraph> graph_of(std::span<const task> tasks) {
    owned<CUgraph> whole = call_.make(gpu_.cuGraphCreate, gpu_.cuGraphDestroy, 0);
    std::vector<nodes> ends;
    for (const task& one : tasks) {
      nodes before;
      for (const int other : one.after) {
        const nodes& end = ends[static_cast<std::size_t>(other)];
        before.insert(before.end(), end.begin(), end.end());
      }
      std::ranges::sort(before);
      before.erase(std::unique(before.begin(), before.end()), before.end());
      workspace_at_ = one.workspace_at;
      write(one, {whole.get()}, before);
      ends.push_back(std::move(before));
    }
    return whole;
  }

 private:
  using nodes = std::vector<CUgraphNode>;

  struct place {
    CUgraph graph = nullptr;
    CUgraphConditionalHandle condition = 0;
  };

  /// `last` has the nodes that it waits for, and then those that end it.
  void write(const task& one, place in, nodes& last) {  // NOLINT(misc-no-recursion): by nesting
    if (one.condition) return write_conditional(one, *one.condition, in.graph, last);
    const bool aligned = std::ranges::all_of(one.work, [&](const action& each) { return is_aligned(each); });
    if (!aligned && one.unaligned_work.empty()) call_.fail({errc::unsupported, "an operand is not aligned"});
    for (const action& each : aligned ? one.work : one.unaligned_work)
      last = {each.library ? add_library_call(each, in, last) : add_kernel(each, in, last)};
  }

  // NOLINTNEXTLINE(misc-no-recursion)
  void write_conditional(const task& one, CUgraphConditionalNodeType type, CUgraph parent, nodes& last) {
    CUgraphConditionalHandle handle = 0;
    call_(gpu_.cuGraphConditionalHandleCreate, &handle, parent, gpu_.handle, 0, 0);
    for (const task& each : one.regions.front()) write(each, {parent, handle}, last);

    CUgraphNodeParams settings{};
    settings.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
    settings.conditional.handle = handle;
    settings.conditional.type = type;
    settings.conditional.size = static_cast<unsigned>(one.regions.size() - 1);
    settings.conditional.ctx = gpu_.handle;
    CUgraphNode added = nullptr;
    if (!call_(gpu_.cuGraphAddNode, &added, parent, last.data(), nullptr, last.size(), &settings)) return;
    last = {added};

    for (std::size_t k = 1; k < one.regions.size(); ++k) {
      const place body{settings.conditional.phGraph_out[k - 1], handle};
      nodes inner;
      for (const task& each : one.regions[k]) write(each, body, inner);
      if (inner.empty()) call_(gpu_.cuGraphAddEmptyNode, &added, body.graph, nullptr, 0);
    }
  }

  CUgraphNode add_kernel(const action& one, place in, const nodes& before) {
    std::vector<void*> values = values_of(one, in.condition);
    std::vector<void*> parameters(values.size());
    std::ranges::transform(values, parameters.begin(), [](void*& value) { return static_cast<void*>(&value); });
    CUDA_KERNEL_NODE_PARAMS settings{};
    settings.func = one.function;
    settings.gridDimX = static_cast<unsigned>(one.launch.blocks);
    settings.blockDimX = static_cast<unsigned>(one.launch.threads);
    settings.gridDimY = settings.gridDimZ = settings.blockDimY = settings.blockDimZ = 1;
    settings.kernelParams = parameters.data();
    CUgraphNode added = nullptr;
    call_(gpu_.cuGraphAddKernelNode, &added, in.graph, before.data(), before.size(), &settings);
    return added;
  }

  /// The mode is relaxed, as a library may load its kernels during its first call.
  CUgraphNode add_library_call(const action& one, place in, const nodes& before) {
    if (!call_(gpu_.cuStreamBeginCapture, capturing_, CU_STREAM_CAPTURE_MODE_RELAXED)) return nullptr;
    one.library(call_, values_of(one, 0), capturing_);
    CUgraph captured = nullptr;
    call_.in_any_case(gpu_.cuStreamEndCapture, capturing_, &captured);
    const owned<CUgraph> child = call_.own(captured, gpu_.cuGraphDestroy);
    require_plain_nodes(captured);
    CUgraphNode added = nullptr;
    call_(gpu_.cuGraphAddChildGraphNode, &added, in.graph, before.data(), before.size(), captured);
    return added;
  }

  /// Those that a conditional node's body may hold.
  void require_plain_nodes(CUgraph captured) {
    std::size_t count = 0;
    if (!call_(gpu_.cuGraphGetNodes, captured, nullptr, &count)) return;
    if (count == 0) return call_.fail({errc::unsupported, "a library's call queued nothing"});
    nodes all(count);
    call_(gpu_.cuGraphGetNodes, captured, all.data(), &count);
    for (CUgraphNode each : all) {
      CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
      call_(gpu_.cuGraphNodeGetType, each, &type);
      if (type != CU_GRAPH_NODE_TYPE_KERNEL && type != CU_GRAPH_NODE_TYPE_MEMCPY && type != CU_GRAPH_NODE_TYPE_MEMSET &&
          type != CU_GRAPH_NODE_TYPE_EMPTY)
        call_.fail({errc::unsupported, "a library's call needs more than kernels and copies"});
    }
  }

  [[nodiscard]] bool is_aligned(const action& one) const {
    return !one.library ||
           std::ranges::all_of(values_of(one, 0), [](void* at) { return as_number(at) % operand_alignment == 0; });
  }

  [[nodiscard]] std::vector<void*> values_of(const action& one, CUgraphConditionalHandle condition) const {
    const auto start = [&](int base) -> CUdeviceptr {
      if (base == rt::device_base::literal) return 0;
      if (base == condition_base) return condition;
      if (base == workspace_base)
        return number_of(bases_[rt::device_base::arena]) + static_cast<CUdeviceptr>(workspace_at_);
      return number_of(bases_[static_cast<std::size_t>(base)]);
    };
    std::vector<void*> values(one.launch.operands.size());
    std::ranges::transform(one.launch.operands, values.begin(), [&](const rt::device_operand& operand) {
      return as_pointer(start(operand.base) + static_cast<CUdeviceptr>(operand.offset));
    });
    return values;
  }

  calls& call_;         // NOLINT(*-ref-data-members)
  const context& gpu_;  // NOLINT(*-ref-data-members)
  CUstream capturing_;
  std::span<const rt::device_address> bases_;
  index workspace_at_ = 0;
};

}  // namespace quiver::detail::inline QUIVER_ISA::cu
