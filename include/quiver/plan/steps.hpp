#pragma once

#include <utility>

#include <quiver/core/platform.hpp>
#include <quiver/ir/graph.hpp>
#include <quiver/plan/buffers.hpp>
#include <quiver/plan/contiguous.hpp>
#include <quiver/plan/ownership.hpp>
#include <quiver/plan/plan.hpp>
#include <quiver/plan/reorder.hpp>

namespace quiver::detail::inline QUIVER_ISA {

/// Walks the regions in the order in which they run, and writes down each step with its buffers.
class step_writer {
 public:
  constexpr explicit step_writer(plan& p)
      : p_(p), memory_(p), step_of_(p.nodes.size, none), used_in_(p.values.size, none) {}

  constexpr void run() {
    mark_throwing_copies(p_, memory_.live);
    p_.region_steps = table<rows>(p_.regions.size, {});
    for (const id input : p_.inputs) settle(input, memory_.add({space::argument, 0, p_.buffers.size}, input, 0));
    const node& exit = p_.nodes[p_.regions[run_region].exit];
    for (int i = 0; i < p_.output_names.size; ++i)
      memory_.add({space::argument, 0, p_.buffers.size}, p_.input(exit, i), 0);
    for (buffer& argument : p_.buffers) argument.first = -1;
    write_region(model_region, {});
    if (p_.mode.offloaded) stretch_over_groups(p_);
  }

 private:
  /// Writes the steps of region `r`, which leave its results in `destinations`.
  constexpr void write_region(id r, list<id> destinations) {  // NOLINT(misc-no-recursion): by nesting, not by length
    ids outer = std::exchange(written_, {});
    const list<id> members = p_.order[p_.regions[r].nodes];
    const node& exit = p_.nodes[p_.regions[r].exit];
    for (int i = 0; i < destinations.size; ++i) {
      if (destinations[i] == none) continue;
      memory_.tenants[destinations[i]].holder = none;
      memory_.wish(p_.input(exit, i), destinations[i], r);
    }
    inherit(r, members);

    int last_fallible = r == run_region ? members.size - 1 : -1;
    while (last_fallible >= 0 && !p_.mode.stoppable() && !p_.nodes.data[members.data[last_fallible]].traits.fallible)
      --last_fallible;
    for (int position = 0; position < members.size; ++position) {
      if (r == run_region) memory_.may_commit = position > last_fallible;
      if (r == run_region && memory_.may_commit && p_.mode.kind == strategy::pipeline) commit_early(destinations);
      write_node(members.data[position], destinations);
    }
    p_.region_steps[r] = p_.links.append(written_);
    written_ = std::move(outer);
  }

  /// Copies each new state that is ready, so that the stage which uses it need not reach to the end of the run.
  constexpr void commit_early(list<id> destinations) {
    const id exit = p_.regions[run_region].exit;
    for (int i = p_.output_names.size; i < destinations.size; ++i) {
      const endpoint home = memory_.homes[p_.input(p_.nodes[exit], i)];
      auto& tenant = memory_.tenants[destinations[i]];
      if (home.buffer == none || tenant.holder != none || p_.type(home.value).managed()) continue;
      tenant = {.holder = home.value, .reserved = true, .committed = true};
      write_copy(exit, home, destinations[i]);
    }
  }

  /// Takes over the outer values that are the region's to use up, and lets go of those that it has no use for.
  constexpr void inherit(id r, list<id> members) {
    const ids roots = memory_.live.inherited(p_, r);
    for (int i = 0; roots.size > 0 && i < members.size; ++i) {
      const node& n = p_.nodes.data[members.data[i]];
      for (const id value : p_.operands[n.inputs]) used_in_.data[memory_.live.roots.data[value]] = r;
      for (const id value : p_.operands[n.captures]) used_in_.data[memory_.live.roots.data[value]] = r;
    }
    for (const id root : roots) {
      if (memory_.homes[root].buffer == none) continue;
      memory_.tenants[memory_.homes[root].buffer].holder = root;
      if (used_in_[root] != r) let_go(root, p_.regions[r].owner);
    }
  }

  constexpr void write_node(id current, list<id> destinations) {  // NOLINT(misc-no-recursion)
    const node& n = p_.nodes.data[current];
    switch (n.op) {
      case opcode::scope: return write_scope(n);
      case opcode::yield: return write_yield(current, destinations);
      case opcode::input: break;
      case opcode::view: write_view(current); break;
      case opcode::carry: write_carry(current); break;
      case opcode::branch: write_branch(current); break;
      case opcode::loop: write_loop(current); break;
      default: write_compute(current);
    }
    for (int slot = n.inputs.first; n.op != opcode::loop && slot < n.inputs.first + n.inputs.count; ++slot) {
      if (memory_.live.uses.data[slot] != use::shared) let_go(p_.operands.data[slot], current);
    }
    for (int slot = n.captures.first; slot < n.captures.first + n.captures.count; ++slot) {
      const use kind = memory_.live.uses[slot];
      if (kind != use::shared) let_go(p_.operands[slot], current, n.op == opcode::branch && kind == use::last);
    }
    for (id value = n.outputs.first; n.op != opcode::view && value < n.outputs.first + n.outputs.count; ++value) {
      if (memory_.live.readers.data[value] == 0) let_go(value, current);
    }
  }

  constexpr void write_scope(const node& n) {  // NOLINT(misc-no-recursion)
    ids destinations;
    if (n.regions.first == run_region) {
      for (int i = p_.inputs.size; i < p_.arguments(); ++i) destinations.push(i);
      for (const id state : p_.states) destinations.push(memory_.homes[state].buffer);
    }
    write_region(n.regions.first, destinations);
  }

  constexpr void write_view(id current) {
    const node& n = p_.nodes[current];
    endpoint home = memory_.homes[p_.input(n, 0)];
    if (n.ordered)
      home.from =
          write_step(step_kind::relay, current,
                     p_.endpoints.append(home.buffer == none ? list<endpoint>{} : list<endpoint>{&home, 1}), {});
    home.value = n.outputs.first;
    home.offset += p_.attribute(n, 0) * size_of(p_.output_type(n).dtype);
    memory_.homes[home.value] = home;
  }

  constexpr void write_compute(id current) {
    const node& n = p_.nodes.data[current];
    if (n.op == opcode::constant && n.attributes.count <= 1) {
      if (n.attributes.count == 1)
        settle(n.outputs.first, memory_.add({space::literal, p_.attribute(n, 0)}, n.outputs.first, 0));
      return;
    }
    const rows inputs{p_.endpoints.size, n.inputs.count};
    for (int k = 0; k < n.inputs.count; ++k) p_.endpoints.push(hand_over(n, k));
    if (n.traits.contiguous_inputs) gather(current, inputs);
    id part = n.traits.contiguous_outputs ? memory_.output_block(n) : none;
    for (id value = n.outputs.first; value < n.outputs.first + n.outputs.count; ++value) {
      const value_type& type = p_.values.data[value].type;
      if (type.kind != type_kind::token)
        settle(value, part != none && type.is_tensor() ? part++ : memory_.choose(n, value));
    }
    for (int k = 0; n.group != none && k < inputs.count; ++k)
      memory_.tenants[p_.endpoints[inputs.first + k].buffer].read_by = n.group;
    const id scratch = n.traits.scratch == 0 ? none
                                             : memory_.add({n.region == model_region ? space::setup : space::arena},
                                                           none, n.traits.scratch);
    write_step(step_kind::compute, current, inputs, produce(n));
    p_.steps.back().scratch = scratch;
  }

  /// Copies into a node's block the tensors that were not made there, and has its `inputs` read the copies.
  constexpr void gather(id current, rows inputs) {
    if (lie_in_a_row(p_, input_tensors(p_, p_.nodes[current]), memory_.homes)) return;
    id part = memory_.input_block(current);
    for (int row = inputs.first; row < inputs.first + inputs.count; ++row) {
      const endpoint source = p_.endpoints[row];
      if (!p_.type(source.value).is_tensor()) continue;
      const endpoint seated = source.buffer == part ? source : write_copy(current, source, part);
      p_.endpoints[row] = seated;
      ++part;
    }
  }

  constexpr void write_carry(id current) {
    const node& n = p_.nodes[current];
    const id value = n.outputs.first;
    if (p_.type(value).kind == type_kind::token) return;
    const endpoint source = hand_over(n, 0);
    settle(value, memory_.choose(n, value));
    const bool in_place = memory_.homes[value].buffer == source.buffer;
    memory_.homes[value].from = in_place ? source.from : write_copy(current, source, memory_.homes[value].buffer).from;
  }

  /// `write_regions()` returns the value that decides which of them runs.
  constexpr void write_control(id current, list<id> destinations,
                               const auto& write_regions) {  // NOLINT(misc-no-recursion)
    const node& n = p_.nodes[current];
    ids newly_reserved;
    for (const id b : destinations) {
      if (b != none && !std::exchange(memory_.tenants[b].reserved, true)) newly_reserved.push(b);
    }
    ids used{write_regions()};
    for (const id b : newly_reserved) memory_.tenants[b].reserved = false;

    if (n.op == opcode::loop) used.append(p_.operands[n.inputs]);
    used.append(p_.operands[n.captures]);
    const int first = p_.endpoints.size;
    for (const id value : used) {
      if (memory_.homes[value].buffer != none) p_.endpoints.push(memory_.homes[value]);
    }
    const rows inputs{first, p_.endpoints.size - first};
    for (int i = 0; i < destinations.size; ++i) {
      if (destinations[i] != none) settle(n.outputs.first + i, destinations[i]);
    }
    write_step(step_kind::compute, current, inputs, produce(n));
  }

  constexpr void write_branch(id current) {  // NOLINT(misc-no-recursion)
    const node& n = p_.nodes[current];
    ids destinations;
    for (id value = n.outputs.first; value < n.outputs.first + n.outputs.count - 1; ++value) {
      destinations.push(p_.type(value).kind == type_kind::token ? none : memory_.choose(n, value));
    }
    write_control(current, destinations, [&] {
      for (int k = 0; k < n.regions.count; ++k) write_region(n.regions.first + k, destinations);
      return p_.input(n, 0);
    });
  }

  constexpr void write_loop(id current) {  // NOLINT(misc-no-recursion)
    const node& n = p_.nodes[current];
    ids destinations;
    for (const id carry : p_.operands[n.inputs]) destinations.push(memory_.homes[carry].buffer);
    write_control(current, destinations, [&] {
      write_region(n.regions.first, {});
      write_region(n.regions.first + 1, destinations);
      return p_.input(p_.nodes[p_.regions[n.regions.first].exit], 0);
    });
  }

  /// Copies the results that are not yet in their destinations. A source that an earlier copy would spoil, or whose
  /// copy might throw when the state is half changed, is first set aside.
  constexpr void write_yield(id current, list<id> destinations) {
    const node& n = p_.nodes[current];
    table<endpoint> sources(destinations.size, {});
    for (int i = 0; i < destinations.size; ++i) {
      if (destinations[i] == none || memory_.tenants[destinations[i]].committed) continue;
      const endpoint& home = memory_.homes[p_.input(n, i)];
      if (home.buffer == destinations[i] && home.offset == 0) continue;
      sources[i] = hand_over(n, i);
      memory_.tenants[destinations[i]].overwritten_by = current;
      const buffer target = p_.buffers[destinations[i]];
      const bool risky =
          target.managed && target.at.in == space::state && (!sources[i].moves || home.buffer < p_.inputs.size);
      if (!risky && memory_.tenants[home.buffer].overwritten_by != current) continue;
      sources[i] = write_copy(current, sources[i], memory_.fresh(sources[i].value, n.region));
      sources[i].moves = true;
    }
    for (int i = 0; i < destinations.size; ++i) {
      if (sources[i].buffer != none) write_copy(current, sources[i], destinations[i]);
    }
    for (const id b : destinations) {
      if (b != none) memory_.tenants[b].holder = none;
    }
    for (int i = 0; i < destinations.size; ++i) {
      if (sources[i].buffer == none) continue;
      if (sources[i].buffer != memory_.homes[sources[i].value].buffer) release(sources[i], current);
      if (memory_.live.uses[n.inputs.first + i] != use::shared) let_go(sources[i].value, current);
    }
  }

  /// Input `k` of `n`, which moves if it is an object at its last use.
  constexpr endpoint hand_over(const node& n, int k) {
    endpoint end = memory_.homes.data[p_.operands.data[n.inputs.first + k]];
    const value_type& type = p_.values.data[end.value].type;
    if (type.kind != type_kind::object) return end;
    const bool is_input = end.buffer < p_.inputs.size;
    end.moves = memory_.live.uses[n.inputs.first + k] == use::last && (is_input || memory_.writable(end.buffer));
    // A move would have to wait for the other readers.
    if (p_.mode.reorders() && memory_.live.readers[memory_.live.roots[end.value]] > 1 && !takes_own(p_, n, k))
      end.moves = false;
    if (!end.moves && !type.copyable() && takes_own(p_, n, k)) {
      p_.fail(n.where, message_text{} << p_.name_of(n) << ": needs a copy of the move-only " << type << " from "
                                      << mention(p_, p_.producer(memory_.live.roots[end.value]))
                                      << ", which is used again; take it by const reference, or give it one consumer");
    }
    return end;
  }

  constexpr void settle(id value, id b) {
    memory_.homes.data[value] = {value, b};
    memory_.tenants.data[b].holder = value;
  }

  /// The outputs of the step that is written next.
  constexpr rows produce(const node& n) {
    const int first = p_.endpoints.size;
    for (id value = n.outputs.first; value < n.outputs.first + n.outputs.count; ++value) {
      endpoint& home = memory_.homes.data[value];
      if (home.buffer == none) continue;
      if (n.region >= run_region) home.from = p_.steps.size;
      p_.endpoints.push(home);
    }
    return {first, p_.endpoints.size - first};
  }

  /// Frees a value's buffer, and destroys its object unless that is `done` already.
  constexpr void let_go(id value, id current, bool done = false) {
    const endpoint& home = memory_.homes.data[value];
    if (home.buffer == none || memory_.tenants.data[home.buffer].holder != memory_.live.roots.data[value]) return;
    memory_.tenants.data[home.buffer].holder = none;
    if (!done && p_.buffers.data[home.buffer].managed) release(home, current);
  }

  constexpr void release(const endpoint& end, id current) {
    const buffer& b = p_.buffers[end.buffer];
    if (b.managed && (b.at.in == space::arena || b.at.in == space::setup)) {
      write_step(step_kind::release, current, p_.endpoints.append({end}), {});
    }
  }

  constexpr endpoint write_copy(id current, const endpoint& source, id destination) {
    const endpoint target{source.value, destination, 0, p_.steps.size};
    write_step(step_kind::copy, current, p_.endpoints.append({source}), p_.endpoints.append({target}));
    return target;
  }

  constexpr int write_step(step_kind kind, id current, rows inputs, rows outputs) {
    step added{kind, current, inputs, outputs, {p_.links.size, 0}};
    added.fallible = p_.nodes.data[current].traits.fallible || (p_.mode.stoppable() && kind == step_kind::compute);
    if (kind == step_kind::compute || kind == step_kind::relay) {
      step_of_.data[current] = p_.steps.size;
      const rows waits = p_.nodes.data[current].waits;
      for (; added.waits.count < waits.count; ++added.waits.count)
        p_.links.push(step_of_[p_.operands[waits.first + added.waits.count]]);
    }
    for (int i = 0; i < inputs.count + outputs.count; ++i) {
      buffer& b =
          p_.buffers
              .data[p_.endpoints.data[i < inputs.count ? inputs.first + i : outputs.first + i - inputs.count].buffer];
      if (b.first < 0) b.first = p_.steps.size;
      b.last = p_.steps.size;
      if (b.managed && p_.can_fail()) added.fallible = true;  // it may copy a state that it could have moved
    }
    written_.push(p_.steps.size);
    return p_.steps.push(added);
  }

  plan& p_;
  buffer_chooser memory_;
  ids step_of_;  ///< for each node
  ids used_in_;  ///< for each root: the latest region found to use it
  ids written_;  ///< the present region's steps
};

/// Turns the scheduled nodes into steps, and gives each value a buffer. A second consumer of a move-only value is a
/// fault.
constexpr void write_steps(plan& p) { step_writer{p}.run(); }

}  // namespace quiver::detail::inline QUIVER_ISA
