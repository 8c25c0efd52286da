#pragma once

#include <cstdint>

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/ir/graph.hpp>
#include <quiver/plan/cost_model.hpp>

namespace quiver {

/// A block of memory that values live in.
enum class space : std::uint8_t {
  local,     ///< a run's small values, on its stack, where the compiler turns them into registers
  arena,     ///< a run's tensors and objects
  state,     ///< what an instance keeps between runs
  store,     ///< a model's weights, and what was folded from them
  setup,     ///< what `compile` needs only while it fills the store
  literal,   ///< no memory: the offset holds a scalar's bits
  argument,  ///< one of the caller's inputs or outputs
};

/// Where a value is.
struct place {
  space in = space::local;
  std::int64_t offset = 0;
  int argument = 0;  ///< counting inputs, then outputs

  friend constexpr bool operator==(const place&, const place&) = default;
};

/// The source of a data arrow that no actor of the run sends: an input, a state, a weight or a constant.
inline constexpr int outside = -1;

}  // namespace quiver

namespace quiver::detail::inline QUIVER_ISA {

/// How a node's use of a value stands to its later ones.
enum class use : std::uint8_t {
  shared,       ///< there may be more
  last_shared,  ///< the last, but the node has it twice
  last,         ///< the node may move it, or write over it
};

/// Memory for values that take turns in it.
struct buffer {
  place at{};
  id value = none;  ///< the one that it was made for; none for a step's scratch, or a block
  index bytes = 0;
  int first = 0;  ///< the steps between which it is in use
  int last = -1;
  bool small = false;    ///< see `value_type::small`
  bool managed = false;  ///< holds an object, and then a flag that says whether it is alive
  bool shared = false;   ///< other lanes use it, so its own knows that it is free only from a later one's `after`
  int lane = 0;
  int after = -1;   ///< the steps up to this one have ended, in every lane, before it is in use
  id block = none;  ///< the buffer that it is a part of, which its parts follow in the table
  index inset = 0;  ///< where it starts in that
};

/// One end of a step's data arrow.
struct endpoint {
  id value = none;
  id buffer = none;
  index offset = 0;
  int from = outside;  ///< the step that wrote it
  bool moves = false;
};

enum class step_kind : std::uint8_t {
  compute,  ///< runs its node
  copy,     ///< copies or moves a value to where a loop, a branch, a state or the caller expects it
  release,  ///< destroys an object
  relay,    ///< only passes on the control arrows of a node that has nothing to do
};

struct step {
  step_kind kind = step_kind::compute;
  id node = none;
  rows inputs{};  ///< in `plan::endpoints`. A branch's first is its selector, and a loop's is its test's result
  rows outputs{};
  rows waits{};  ///< in `plan::links`: the steps that its control arrows come from
  id scratch = none;
  bool fallible = false;
};

/// Steps that one thread runs in order.
struct task {
  rows steps{};  ///< in `plan::links`
  int lane = 0;  ///< the tasks of a lane never overlap, and their values take turns in its memory
};

enum class strategy : std::uint8_t {
  serial,
  lanes,     ///< each worker has a share of the tasks
  stealing,  ///< any worker takes any task that is ready
  pipeline,  ///< each task is a stage, and several runs are in flight
};

/// How the runs of a plan are carried out.
struct execution {
  strategy kind = strategy::serial;
  int workers = 1;  ///< for `lanes`; for `stealing`, 1 unless it is known
  bool observed = false;
  bool passively = false;  ///< by observers that cannot stop a run

  bool interpreted = false;  ///< by the runtime scheduler, whose arguments never overlap
  bool offloaded = false;    ///< on a device, where the rewrites for a processor's caches do not pay

  [[nodiscard]] constexpr bool stoppable() const { return observed && !passively; }
  [[nodiscard]] constexpr bool reorders() const { return kind == strategy::lanes || kind == strategy::stealing; }
};

/// What the passes go by.
struct tuning {
  cost_model costs{};
  bool parallel_fusion = true;
  unsigned movable = ~0U;  ///< a bit for each dtype that has kernels to join, slice and transpose it
};

/// How independent nodes are fused side by side.
enum class fusion_form : std::uint8_t {
  launch,  ///< on a device
  lanes,   ///< like nodes as one, whose vectors run across them
  wider,   ///< products of one input as one
  tasks,   ///< in turn, as a few tasks for a pool
};

/// A set of nodes that parallel fusion has weighed.
struct fusion_group {
  fusion_form form = fusion_form::launch;
  rows members{};  ///< in `plan::members`
  fusion_decision decision{};
  double apart = 0;          ///< nanoseconds
  const char* refusal = "";  ///< why the decision is `none`
};

struct group_member {
  id node = none;  ///< the first, if it has several
  workload work{};
  block_range share{};
};

/// Two arguments that must not overlap, as one is written while the other is in use.
struct conflict {
  int used = 0;
  int written = 0;
  bool unless_identical = false;
};

struct footprint {
  index local = 0;
  index arena = 0;
  index state = 0;
  index store = 0;
  index setup = 0;
};

/// A graph, with the steps that run it and the place of every value. A branch or a loop comes after its regions' steps.
struct plan : graph {
  table<buffer> buffers;  ///< the arguments' come first, in order
  table<endpoint> endpoints;
  table<step> steps;
  table<int> links;
  table<rows> region_steps;  ///< in `links`
  table<conflict> conflicts;
  footprint bytes;

  tuning tuned;
  table<fusion_group> groups;
  table<group_member> members;

  execution mode;
  ids lanes;  ///< for each step of the run's own region, if the strategy has them
  table<task> tasks;
  table<ordering> signals;  ///< between tasks, sorted by `after`

  [[nodiscard]] constexpr place place_of(const endpoint& end) const {
    place at = buffers.data[end.buffer].at;
    at.offset += end.offset;
    return at;
  }

  [[nodiscard]] constexpr int arguments() const { return inputs.size + output_names.size; }
  [[nodiscard]] constexpr bool can_fail() const {
    return mode.stoppable() || nodes[regions[run_region].owner].traits.fallible;
  }

  /// The steps before it belong to `compile` and `instantiate`.
  [[nodiscard]] constexpr int first_run_step() const {
    return failed() ? 0 : region_steps[model_region].count + region_steps[instance_region].count;
  }
};

}  // namespace quiver::detail::inline QUIVER_ISA
