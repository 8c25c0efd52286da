#pragma once

#include <quiver/core/platform.hpp>
#include <quiver/ir/graph.hpp>
#include <quiver/plan/contiguous.hpp>
#include <quiver/plan/liveness.hpp>
#include <quiver/plan/plan.hpp>

namespace quiver::detail::inline QUIVER_ISA {

/// Decides which buffer each value is written to: where its region wants it in the end, or else in the block that a
/// kernel wants it in, or else over an input that nothing reads again, or else a new one.
class buffer_chooser {
 public:
  struct tenancy {
    id holder = none;          ///< the live value in the buffer
    bool reserved = false;     ///< some result is wanted here, so other values keep out
    id overwritten_by = none;  ///< the latest yield that copies into it
    id read_by = none;         ///< the latest group with a member that reads it, which no other member may write to
    bool committed = false;    ///< a state that has its new value already
  };

  liveness live;
  table<endpoint> homes;    ///< for each value
  table<tenancy> tenants;   ///< for each buffer
  bool may_commit = false;  ///< whether the run is past all that can fail, and so may change the state

  constexpr explicit buffer_chooser(plan& p)
      : live(p),
        homes(p.values.size, {}),
        p_(p),
        wishes_(p.values.size, none),
        stored_(p.values.size, false),
        seats_(find_seats(p, live)),
        input_blocks_(seats_.size > 0 ? p.nodes.size : 0, none) {
    for (const id value : p.operands[p.nodes[p.regions[model_region].exit].captures]) stored_[live.roots[value]] = true;
  }

  constexpr id add(place at, id value, index bytes) {
    buffer added{at, value, bytes, p_.steps.size, p_.steps.size};
    if (value != none) {
      const value_type& type = p_.values.data[value].type;
      added.small = type.small();
      added.managed = type.managed() && at.in != space::argument;
      added.bytes = type.bytes();
    }
    tenants.push({none, at.in == space::state || at.in == space::argument});
    return p_.buffers.push(added);
  }

  /// A new buffer for a value of `region`.
  constexpr id fresh(id value, id region) {
    if (region == model_region) return add({stored_[value] ? space::store : space::setup}, value, 0);
    if (region == instance_region) return add({space::state}, value, 0);
    const id added = add({space::arena}, value, 0);
    if (p_.buffers.data[added].small) p_.buffers.data[added].at.in = space::local;
    return added;
  }

  /// The first buffer in the block for a node's inputs.
  constexpr id input_block(id current) {
    const node& n = p_.nodes[current];
    if (input_blocks_[current] == none) input_blocks_[current] = add_block(input_tensors(p_, n), n.region);
    return input_blocks_[current];
  }

  /// The same for its outputs, or none if there are too few to need one.
  constexpr id output_block(const node& n) {
    const ids values = output_tensors(p_, n);
    bool to_keep = false;
    for (const id value : values) to_keep = to_keep || stored_[value];
    return values.size > 1 ? add_block(values, n.region, to_keep) : none;
  }

  /// Asks that `value`, a result of `region`, be made in `destination`, to spare a copy.
  constexpr void wish(id value, id destination, id region) {
    const buffer& wanted = p_.buffers[destination];
    if (p_.type(value).managed() || (wanted.small && wanted.at.in == space::state)) return;
    for (;;) {
      value = live.roots[value];
      const node& maker = p_.producer(value);
      if (maker.region != region || wishes_[value] != none || p_.type(value).bytes() != wanted.bytes) return;
      wishes_[value] = destination;
      if (maker.op != opcode::loop && maker.op != opcode::carry) return;
      value = p_.input(maker, value - maker.outputs.first);
    }
  }

  /// Gives one of `n`'s outputs its buffer.
  constexpr id choose(const node& n, id value) {
    id chosen = wishes_.data[value];
    if (chosen != none && !(writable(chosen) && (tenants[chosen].holder == none || can_overwrite(n, value, chosen))))
      chosen = none;
    if (chosen == none && seats_.size > 0 && seats_[value].node != none && n.region >= run_region)
      chosen = input_block(seats_[value].node) + seats_[value].position;
    if (chosen == none && n.traits.in_place != overwrite::never && p_.values.data[value].type.tensor.shape.rank > 0)
      chosen = spent_input(n, value);
    if (chosen == none || (n.group != none && tenants[chosen].read_by == n.group)) chosen = fresh(value, n.region);
    tenants.data[chosen].holder = value;
    return chosen;
  }

  /// Inputs, weights and constants are not, nor is the state while the run can still fail.
  [[nodiscard]] constexpr bool writable(id b) const {
    const place& at = p_.buffers.data[b].at;
    if (at.in == space::argument) return at.argument >= p_.inputs.size;
    return at.in == space::state ? may_commit : at.in != space::store && at.in != space::literal;
  }

 private:
  /// A new block, with a buffer for each of these values of `region`. Returns the first of those.
  constexpr id add_block(list<id> values, id region, bool to_keep = false) {
    const place at{region != model_region ? space::arena : to_keep ? space::store : space::setup};
    const id whole = add(at, none, 0);
    for (const id value : values) {
      buffer& part = p_.buffers[add(at, value, 0)];
      part.block = whole;
      part.inset = round_up(p_.buffers[whole].bytes, p_.type(value).alignment());
      p_.buffers[whole].bytes = part.inset + part.bytes;
    }
    return whole + 1;
  }

  [[nodiscard]] constexpr id spent_input(const node& n, id value) const {
    for (int k = 0; n.region >= run_region && k < n.inputs.count; ++k) {
      const id b = homes.data[p_.operands.data[n.inputs.first + k]].buffer;
      const bool is_state = p_.buffers.data[b].at.in == space::state;
      if (!writable(b) && !(is_state && n.traits.in_place == overwrite::spare_part)) continue;
      if (tenants.data[b].reserved && n.traits.in_place == overwrite::any_input) continue;
      // It would have to wait for the other readers.
      const int readers = live.readers.data[live.roots.data[p_.operands.data[n.inputs.first + k]]];
      if (p_.mode.reorders() && n.traits.in_place == overwrite::any_input && readers > 1) continue;
      if (!p_.buffers.data[b].small && can_overwrite(n, value, b)) return b;
    }
    return none;
  }

  /// Whether `n` can write `value` over what buffer `b` holds.
  [[nodiscard]] constexpr bool can_overwrite(const node& n, id value, id b) const {
    if (n.op != opcode::branch && n.traits.in_place == overwrite::never) return false;
    const rows slots = n.op == opcode::branch ? n.captures : n.inputs;
    const int count = n.traits.in_place > overwrite::any_input ? 1 : slots.count;
    for (int slot = slots.first; slot < slots.first + count; ++slot) {
      const id input = p_.operands.data[slot];
      if (live.uses.data[slot] != use::last || live.roots.data[input] != tenants.data[b].holder) continue;
      if (n.op == opcode::branch) return true;  // each case inherits the buffer, and decides for itself
      return homes.data[input].offset == 0 && interchangeable(p_.type(input), p_.type(value));
    }
    return false;
  }

  plan& p_;
  ids wishes_;
  table<bool> stored_;
  table<seat> seats_;
  ids input_blocks_;  ///< for each node
};

}  // namespace quiver::detail::inline QUIVER_ISA
