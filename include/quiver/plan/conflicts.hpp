#pragma once

#include <quiver/core/platform.hpp>
#include <quiver/plan/plan.hpp>

namespace quiver::detail::inline QUIVER_ISA {

/// Whether step `s` would be right if the buffer that it reads were the very one that it writes.
constexpr bool works_in_place(const plan& p, const step& s, id read, id written) {
  const endpoint& output = p.endpoints[s.outputs.first];
  if (output.buffer != written || s.outputs.count != 1 || p.type(output.value).opaque()) return false;
  if (s.kind != step_kind::copy && p.nodes[s.node].traits.in_place != overwrite::any_input) return false;
  for (const endpoint& input : p.endpoints[s.inputs]) {
    if (input.buffer == read && (input.offset != 0 || !interchangeable(p.type(input.value), p.type(output.value))))
      return false;
  }
  return true;
}

/// Lists the pairs of arguments that a run must check for overlap. Small ones are never among them: a run copies those
/// in first, and out last.
constexpr void find_conflicts(plan& p) {
  for (int written = p.inputs.size; written < p.arguments() && !p.mode.interpreted; ++written) {
    const buffer& output = p.buffers[written];
    for (int used = 0; !output.small && used < written; ++used) {
      const buffer& other = p.buffers[used];
      const bool is_input = used < p.inputs.size;
      if (other.small || other.first < 0 || (is_input && other.last < output.first && !p.mode.reorders())) continue;
      const bool in_place = is_input && other.last == output.first && (other.first == other.last || !p.mode.reorders());
      p.conflicts.push({used, written, in_place && works_in_place(p, p.steps[output.first], used, written)});
    }
  }
}

}  // namespace quiver::detail::inline QUIVER_ISA
