#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include <quiver/backends/cuda/context.hpp>
#include <quiver/backends/generator/launch.hpp>
#include <quiver/runtime/device_driver.hpp>

// A plan as a CUDA graph will have it, but for its addresses.

namespace quiver::detail::inline QUIVER_ISA::cu {

/// Two more bases for operands.
inline constexpr int workspace_base = rt::device_base::literal - 1;  ///< memory that only the task uses while it runs
inline constexpr int condition_base = rt::device_base::literal - 2;  ///< the handle of the nearest conditional node

/// What the libraries are promised of an operand's address, and of a workspace's.
inline constexpr index operand_alignment = 16;
inline constexpr index workspace_alignment = 256;

/// The most that a library may ask for, as cuBLAS advises for Hopper.
inline constexpr index most_workspace = index{32} << 20;

inline CUdeviceptr number_of(rt::device_address at) {
  return as_number(at.block) + static_cast<CUdeviceptr>(at.offset);
}

inline rt::device_operand workspace(index offset, index bytes) {
  return {workspace_base, offset, {dtype::uint8, {bytes}}};
}

/// One node of a graph: a kernel of ours, or what a library queues.
struct action {
  generator::launch launch;  ///< a library has only the operands
  /// Is given their addresses, and a stream that is being captured.
  std::function<void(calls&, std::span<void* const>, CUstream)> library{};
  owned<CUmodule> module{};
  CUfunction function = nullptr;
};

/// They run in order.
using actions = std::vector<action>;

inline index workspace_bytes_of(const actions& all) {
  index bytes = 0;
  for (const action& one : all) {
    for (const rt::device_operand& operand : one.launch.operands) {
      if (operand.base == workspace_base) bytes = std::max(bytes, operand.offset + operand.type.bytes());
    }
  }
  return round_up(bytes, workspace_alignment);
}

struct task {
  actions work{};
  actions unaligned_work{};  ///< if `work` has a library's, what runs when that cannot have its alignment

  /// Makes it a conditional node, whose first region runs before it and sets its value. The rest are its bodies.
  std::optional<CUgraphConditionalNodeType> condition{};
  std::vector<std::vector<task>> regions{};

  std::vector<int> after{};  ///< the tasks of its list that it waits for
  index workspace_at = 0;    ///< in the arena. Those in its regions take turns there
};

}  // namespace quiver::detail::inline QUIVER_ISA::cu
