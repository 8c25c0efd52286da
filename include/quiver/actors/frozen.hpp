#pragma once

#include <array>
#include <cstddef>
#include <type_traits>
#include <utility>

#include <quiver/core/platform.hpp>
#include <quiver/plan/passes.hpp>
#include <quiver/plan/plan.hpp>
#include <quiver/plan/replan.hpp>

// C++20 lets no allocation outlive a constant expression, so a plan is copied into arrays between one and the next.

namespace quiver::detail::inline QUIVER_ISA {

/// A table's rows, or if it still borrows them from an earlier constant, their address.
template <auto Member, int Capacity>
struct frozen_table {
  using row = std::remove_pointer_t<decltype((std::declval<plan&>().*Member).data)>;

  row rows[Capacity + 1]{};  // NOLINT(*-avoid-c-arrays)
  const row* earlier = nullptr;
  bool borrows = false;
  int size = 0;

  constexpr explicit frozen_table(const plan& p) : borrows((p.*Member).is_borrowed()), size((p.*Member).size) {
    const row* const from = (p.*Member).data;
    if (borrows) earlier = from;
    for (int i = borrows || size > Capacity ? size : 0; i < size; ++i) rows[i] = from[i];
  }

  constexpr void lend(plan& p) const { p.*Member = table<row>::borrow(borrows ? earlier : rows, size); }
};

template <auto... Members>
struct table_list {
  using sizes = std::array<int, sizeof...(Members)>;

  static constexpr sizes sizes_of(const plan& p) { return {(p.*Members).size...}; }
  static constexpr sizes owned_by(const plan& p) { return {((p.*Members).is_borrowed() ? 0 : (p.*Members).size)...}; }

  template <int... Capacities>
  struct frozen : frozen_table<Members, Capacities>... {
    sizes needed;
    bool fits;
    footprint bytes;
    execution mode;
    tuning tuned;
    bool keeps_denormals;

    constexpr explicit frozen(const plan& p)
        : frozen_table<Members, Capacities>(p)...,
          needed(owned_by(p)),
          fits((((p.*Members).is_borrowed() || (p.*Members).size <= Capacities) && ...)),
          bytes(p.bytes),
          mode(p.mode),
          tuned(p.tuned),
          keeps_denormals(p.keeps_denormals) {}

    [[nodiscard]] constexpr plan view() const {
      plan p;
      (frozen_table<Members, Capacities>::lend(p), ...);
      p.bytes = bytes;
      p.mode = mode;
      p.tuned = tuned;
      p.keeps_denormals = keeps_denormals;
      return p;
    }
  };

  template <sizes Capacities, std::size_t... K>
  static auto with(std::index_sequence<K...>) -> frozen<Capacities[K]...>;

  template <sizes Capacities>
  using frozen_with = decltype(with<Capacities>(std::make_index_sequence<sizeof...(Members)>{}));
};

using plan_tables = table_list<&plan::nodes, &plan::values, &plan::regions, &plan::orderings, &plan::operands,
                               &plan::attributes, &plan::instructions, &plan::letters, &plan::stocks, &plan::inputs,
                               &plan::states, &plan::output_names, &plan::order, &plan::fault, &plan::buffers,
                               &plan::endpoints, &plan::steps, &plan::links, &plan::region_steps, &plan::conflicts,
                               &plan::lanes, &plan::tasks, &plan::signals, &plan::groups, &plan::members>;

template <class Maker, plan_tables::sizes Capacities>
inline constexpr plan_tables::frozen_with<Capacities> frozen_plan{Maker::make()};

/// `Maker::make()` as a constant. It is evaluated again only if `Maker::guess()`, at its tables' sizes, is too small.
template <class Maker>
struct constant_plan {
  static constexpr const auto& attempt = frozen_plan<Maker, Maker::guess()>;
  static constexpr const auto& frozen = frozen_plan<Maker, (attempt.fits ? Maker::guess() : attempt.needed)>;
  static constexpr plan value = frozen.view();
};

/// The stages from `First` up to `End`, run on what `Before` makes.
template <class Before, std::size_t First, std::size_t End>
struct staged {
  static constexpr plan make() {
    plan p = constant_plan<Before>::frozen.view();
    run_stages(p, First, End);
    return p;
  }

  static constexpr plan_tables::sizes guess() {
    const plan& before = constant_plan<Before>::value;
    plan room;  // with sizes, and no rows
    const int nodes = before.nodes.size;
    const bool rewrites = First < writing_steps;
    if (rewrites) {
      room.order.size = nodes;
      room.nodes.size = room.values.size = before.attributes.size / 8;
      room.attributes.size = before.attributes.size;
      room.operands.size = (2 * before.operands.size) + 16;
      room.instructions.size = 2 * before.instructions.size;
      room.groups.size = room.members.size = 8;
    }
    if (First <= writing_steps && writing_steps < End) {
      const int live = rewrites ? nodes : before.order.size;
      room.steps.size = room.buffers.size = live + before.states.size + (4 * before.regions.size);
      room.links.size = 2 * room.steps.size;
      room.endpoints.size = 4 * room.steps.size;
      room.region_steps.size = before.regions.size;
    }
    room.conflicts.size = before.arguments() * before.output_names.size;
    plan_tables::sizes total = plan_tables::sizes_of(before);
    for (std::size_t k = 0; const int more : plan_tables::sizes_of(room)) total[k++] += more;
    return total;
  }
};

template <class Before, std::size_t Stage = 0>
auto all_stages() {
  constexpr int most_nodes_at_once = 128;
  if constexpr (Stage == stages.size() || constant_plan<Before>::value.failed()) {
    return Before{};
  } else {
    constexpr bool small = constant_plan<Before>::value.nodes.size <= most_nodes_at_once;
    constexpr std::size_t end = small ? stages.size() : Stage + 1;
    return all_stages<staged<Before, Stage, end>, end>();
  }
}

/// The plan that `Serial` makes, after so many stages of `replanning`.
template <class Serial, execution Mode, std::size_t Stages = replanning.size()>
struct replanned {
  using before = std::conditional_t<Stages == 1, Serial, replanned<Serial, Mode, Stages - 1>>;

  static constexpr plan make() {
    plan p = constant_plan<before>::frozen.view();
    p.mode = Mode;
    replanning[Stages - 1](p);
    return p;
  }

  static constexpr plan_tables::sizes guess() {
    const plan& serial = constant_plan<Serial>::value;
    plan room;
    const int steps = serial.steps.size + serial.states.size + 8;
    room.buffers.size = serial.buffers.size + steps;
    room.links.size = serial.links.size + (2 * steps);
    room.steps.size = room.lanes.size = room.tasks.size = steps;
    room.endpoints.size = room.signals.size = serial.endpoints.size + steps;
    room.region_steps.size = serial.regions.size;
    room.groups.size = room.members.size = serial.members.size + 8;
    room.conflicts.size = serial.arguments() * serial.output_names.size;
    return plan_tables::sizes_of(room);
  }
};

template <class Tracer, execution Mode>
auto planner_for() {
  using serial = decltype(all_stages<Tracer>());
  if constexpr ((Mode.kind == strategy::serial && !Mode.observed) || constant_plan<serial>::value.failed()) {
    return serial{};
  } else {
    return replanned<serial, Mode>{};
  }
}

/// The plan of the graph that `Tracer` makes.
template <class Tracer, execution Mode = execution{}>
inline constexpr const plan& plan_of = constant_plan<decltype(planner_for<Tracer, Mode>())>::value;

}  // namespace quiver::detail::inline QUIVER_ISA
