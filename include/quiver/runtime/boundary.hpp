#pragma once

#include <cstddef>
#include <cstring>
#include <vector>

#include <quiver/ir/graph.hpp>
#include <quiver/runtime/twins.hpp>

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
  struct twinning {
    int slot = 0;
    device_ptr on;
  };
  struct passed_on {
    int from = 0;
    int to = 0;
  };

  // The plan is right only for these types, and these elements.
  std::vector<scalar_port> scalars_in;
  std::vector<tensor_port> tensors_in;
  std::vector<tensor_port> device_in;  ///< the others, which it reads only as datums
  std::vector<fixed_value> pinned;

  std::vector<twinning> twinned;  ///< inputs for a device, which later subgraphs may read too

  std::vector<scalar_port> scalars_out;
  std::vector<tensor_port> tensors_out;
  std::vector<tensor_port> device_out;  ///< that the plan writes as datums
  std::vector<fixed_value> constants_out;
  std::vector<passed_on> passed;
  std::vector<int> released;

  const command* next = nullptr;
  int end = 0;             ///< the position after it
  bool hands_over = true;  ///< the machine carries out the command there. Otherwise another subgraph starts with it

  /// Whether only scalars cross it, and any of their values will do.
  [[nodiscard]] bool only_scalars() const {
    return tensors_in.empty() && pinned.empty() && tensors_out.empty() && constants_out.empty() && passed.empty() &&
           released.empty() && device_in.empty();
  }

  [[nodiscard]] bool fits(const datum* slots) const {
    for (const scalar_port& port : scalars_in) {
      if (!datum_access::is_scalar(slots[port.slot], port.type) &&
          !datum_access::has_type(slots[port.slot], {port.type, {}}))
        return false;
    }
    for (const tensor_port& port : tensors_in) {
      if (!has_type(slots[port.slot], port.type)) return false;
    }
    for (const tensor_port& port : device_in) {
      if (!has_type(slots[port.slot], port.type)) return false;
    }
    for (const auto& [slot, value] : pinned) {
      if (!has_type(slots[slot], value.type()) || !has_value(slots[slot], value)) return false;
    }
    return true;
  }

 private:
  /// A plan is right wherever its tensors are.
  static bool has_type(const datum& one, const tensor_type& type) {
    return datum_access::has_type(one, type) || (one.kind() == datum_kind::device_tensor && one.type() == type);
  }

  static bool has_value(const datum& one, const datum& value) {
    if (one.kind() == datum_kind::device_tensor) return has_elements(one, value);
    const auto bytes = static_cast<std::size_t>(value.type().bytes());
    return bytes == 0 || (one.data() != nullptr && std::memcmp(one.data(), value.data(), bytes) == 0);
  }
};

}  // namespace quiver::detail::inline QUIVER_ISA::rt
