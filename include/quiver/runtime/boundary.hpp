#pragma once

#include <cstddef>
#include <cstring>
#include <vector>

#include <quiver/ir/graph.hpp>
#include <quiver/runtime/datum.hpp>

namespace quiver::detail::inline QUIVER_ISA::rt {

struct command;

/// How a subgraph meets its function's slots. A tensor crosses by sharing its memory, and a datum at its last use
/// moves.
struct boundary {
  struct scalar_port {
    int slot = 0;
    dtype type = dtype::float32;
  };
  struct tensor_port {
    int slot = 0;
    tensor_type type;
    int extends = none;  ///< of an output: the slot of the input that it starts with, and may grow from
  };
  struct fixed_value {
    int slot = 0;
    datum value;
  };
  struct passed_on {
    int from = 0;
    int to = 0;
  };

  // The plan is right only for these types, and these elements.
  std::vector<scalar_port> scalars_in;
  std::vector<tensor_port> tensors_in;
  std::vector<fixed_value> pinned;

  std::vector<scalar_port> scalars_out;
  std::vector<tensor_port> tensors_out;
  std::vector<fixed_value> constants_out;
  std::vector<passed_on> passed;
  std::vector<int> released;

  const command* next = nullptr;
  int end = 0;             ///< the position after it
  bool hands_over = true;  ///< the machine carries out the command there. Otherwise another subgraph starts with it

  /// Whether only scalars cross it, and any of their values will do.
  [[nodiscard]] bool only_scalars() const {
    return tensors_in.empty() && pinned.empty() && tensors_out.empty() && constants_out.empty() && passed.empty() &&
           released.empty();
  }

  [[nodiscard]] bool fits(const datum* slots) const {
    for (const scalar_port& port : scalars_in) {
      if (!datum_access::is_scalar(slots[port.slot], port.type) &&
          !datum_access::has_type(slots[port.slot], {port.type, {}}))
        return false;
    }
    for (const tensor_port& port : tensors_in) {
      if (!datum_access::has_type(slots[port.slot], port.type)) return false;
    }
    for (const auto& [slot, value] : pinned) {
      const tensor_type type = value.type();
      if (!datum_access::has_type(slots[slot], type)) return false;
      const auto bytes = static_cast<std::size_t>(type.bytes());
      if (bytes > 0 && (slots[slot].data() == nullptr || std::memcmp(slots[slot].data(), value.data(), bytes) != 0))
        return false;
    }
    return true;
  }
};

}  // namespace quiver::detail::inline QUIVER_ISA::rt
