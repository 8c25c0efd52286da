#pragma once

#include <quiver/actors/lift.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/dsl/binding.hpp>
#include <quiver/dsl/held_argument.hpp>

// The actors between a step and its caller. In an instance, kernels use the caller's own memory. In a stream, each
// argument waits in the step's place in the queue.

namespace quiver::inline QUIVER_ISA {

/// Brings one input into each step, as `Data`: the `op_data` that the arrows from `outside` carry.
template <class Data>
struct data_source_actor {
  using data = Data;
  using type = typename Data::type;
  using queued = detail::held_argument<type>;
  static constexpr int argument = Data::at.argument;

  QUIVER_INLINE static void connect(auto& frame, auto& bound) { frame.arguments[argument] = bound.address(); }

  /// Copies or moves the input into the queue first.
  QUIVER_INLINE static void connect(auto& frame, auto& bound, queued& place) {
    frame.arguments[argument] = place.take(bound);
  }
};

/// Hands the caller one output of each step that succeeds. `Arrow` comes from the last actor to write it. That is a
/// copy if the value has another owner, as an input, a weight or a constant does.
template <class Arrow>
struct output_actor {
  using data = typename Arrow::data;
  using type = typename Arrow::type;
  using queued = detail::held_argument<type>;
  static constexpr int argument = data::at.argument;

  static constexpr bool reads_from(int actor) { return Arrow::from == actor; }

  QUIVER_INLINE static void connect(auto& frame, auto& bound) { frame.arguments[argument] = bound.address(); }
  QUIVER_INLINE static void connect(auto& frame, queued& place) { frame.arguments[argument] = place.as_output(); }

  QUIVER_INLINE static void fire(auto& bound) { bound.finish(); }

  /// Moves the output out of the queue first.
  QUIVER_INLINE static void fire(auto& bound, queued& place) {
    place.give(bound);
    fire(bound);
  }
};

}  // namespace quiver::inline QUIVER_ISA

namespace quiver::detail::inline QUIVER_ISA {

/// The actor that is the last to write buffer `b`.
constexpr int last_writer(const plan& p, id b) {
  for (int number = p.steps.size - 1; number >= p.first_run_step(); --number) {
    for (const endpoint& end : p.endpoints[p.steps[number].outputs]) {
      if (end.buffer == b) return number - p.first_run_step();
    }
  }
  return outside;
}

template <class Program, int Argument>
using argument_data =
    op_data<type_t<Program::plan.type(Program::plan.buffers[Argument].value)>, place{space::argument, 0, Argument}>;

template <class Program, int Number>
using data_source_of = data_source_actor<argument_data<Program, Number>>;

template <class Program, int Number, int Argument = Program::plan.inputs.size + Number>
using output_of = output_actor<data_arrow<last_writer(Program::plan, Argument), argument_data<Program, Argument>>>;

}  // namespace quiver::detail::inline QUIVER_ISA
