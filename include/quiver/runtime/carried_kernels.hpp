#pragma once

#include <quiver/core/instruction_set.hpp>

// Kernels for wider instruction sets than the program's own. quiver-kernels.cmake compiles them, and says how they are
// kept apart.

namespace quiver::detail::inline QUIVER_ISA::rt {

struct carried_kernels {
  instruction_set set = own_instruction_set;
  /// Takes a `runtime::registry`. Each set has its own name for that, and for all else that the kernels share with the
  /// scheduler, so no layout of theirs and nothing that the planner decides may depend on the set.
  void (*add_to)(void* registry) = nullptr;
};

#if defined(QUIVER_CARRIES_KERNELS)
carried_kernels widest_carried_kernels(instruction_set cap);
#else
inline carried_kernels widest_carried_kernels(instruction_set /*cap*/) { return {}; }
#endif

inline carried_kernels pick_kernels(instruction_set cap) {
  const carried_kernels found = widest_carried_kernels(cap);
  return found.set > own_instruction_set ? found : carried_kernels{};
}

}  // namespace quiver::detail::inline QUIVER_ISA::rt

namespace quiver::inline QUIVER_ISA::runtime {

/// The set that the kernels of `all_kernels(cap)` are for. It is never below the one that the program is built for.
inline instruction_set kernel_instruction_set(instruction_set cap = instruction_set::widest) {
  return detail::rt::pick_kernels(cap).set;
}

}  // namespace quiver::inline QUIVER_ISA::runtime
