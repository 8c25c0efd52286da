#pragma once

#include <unordered_map>

#include <quiver/ir/flow_builder.hpp>
#include <quiver/plan/schedule.hpp>
#include <quiver/runtime/folder.hpp>

namespace quiver::detail::inline QUIVER_ISA::rt {

/// Makes a graph of some of the nodes of a scheduled one.
class graph_copier {
 public:
  explicit graph_copier(const graph& from) : from_(from) {
    b.g.letters = table<char>::borrow(from.letters.data, from.letters.size);  // so nodes keep their names' rows
  }
  graph_copier(const graph_copier&) = delete;
  graph_copier(graph_copier&&) = delete;
  graph_copier& operator=(const graph_copier&) = delete;
  graph_copier& operator=(graph_copier&&) = delete;
  virtual ~graph_copier() = default;

  /// Copies a node, with its regions. Any that it waits for has been copied.
  void copy(id current) {  // NOLINT(misc-no-recursion): by nesting, not by length
    const node& n = from_.nodes[current];
    ids inputs;
    for (const id value : from_.operands[n.inputs]) inputs.push(operand(n, value));
    node made = n;
    made.region = region_for(n.region);
    made.regions = copy_regions(n);
    made.captures = {};
    made.attributes = b.g.attributes.append(from_.attributes[n.attributes]);
    made.program = b.g.instructions.append(from_.instructions[n.program]);
    made.waits.first = b.g.operands.size;
    for (const id before : from_.operands[n.waits]) b.g.operands.push(nodes_[before]);

    table<value_type> types;
    for (const value_info& output : from_.values[n.outputs]) types.push(output.type);
    const id first = b.g.add(made, inputs, types);
    for (int k = 0; k < types.size; ++k) values_[n.outputs.first + k] = first + k;
    const id added = nodes_[current] = b.g.nodes.size - 1;
    for (int k = 0; k < made.regions.count; ++k) b.g.regions[made.regions.first + k].owner = added;
  }

  /// What stands for a value in the copy.
  id counterpart(id value) {  // NOLINT(misc-no-recursion): twice at most, as what follows is copied in order
    if (const auto found = values_.find(value); found != values_.end()) return found->second;
    if (from_.type(value).kind == type_kind::token) return nothing;
    if (!follows(value)) {
      const id imported = import(value);
      return values_[value] = imported;
    }
    for (const id one : unsettled_sources(from_, value, [&](id one) { return values_.contains(one) || !follows(one); }))
      copy(from_.values[one].producer);
    return values_[value];
  }

  /// The copy, scheduled.
  graph finish(list<id> results) {
    b.at("return", location::nowhere());
    graph made = b.finish(results);
    schedule(made);
    return made;
  }

 protected:
  /// Whether a value's node is copied for its first reader.
  [[nodiscard]] virtual bool follows(id value) const = 0;
  /// Brings in any other value whose node has not been copied.
  virtual id import(id value) = 0;
  virtual id operand(const node& /*reader*/, id value) { return counterpart(value); }  // NOLINT(misc-no-recursion)

  void stand_in(id value, id made) { values_[value] = made; }
  id region_for(id r) { return r <= run_region ? r : regions_[r]; }

  /// A new input of the copy, with a value's name.
  id add_input(id value, const value_type& type) {
    b.at("input", location::nowhere());
    const id made = b.input(type);
    b.producer(made).name = from_.producer(value).name;
    return made;
  }

  // NOLINTBEGIN(*-non-private-member-variables-in-classes, *-ref-data-members, *-identifier-naming)
  flow_builder b;
  const graph& from_;
  // NOLINTEND(*-non-private-member-variables-in-classes, *-ref-data-members, *-identifier-naming)

 private:
  rows copy_regions(const node& n) {  // NOLINT(misc-no-recursion)
    const rows made{b.g.regions.size, n.regions.count};
    for (int k = 0; k < made.count; ++k)
      regions_[n.regions.first + k] = b.g.regions.push({.parent = region_for(n.region)});
    for (int k = 0; k < made.count; ++k) {
      const region& inner = from_.regions[n.regions.first + k];
      for (const id member : from_.order[inner.nodes]) copy(member);
      b.g.regions[made.first + k].exit = nodes_[inner.exit];
    }
    return made.count == 0 ? rows{} : made;
  }

  std::unordered_map<id, id> values_;
  std::unordered_map<id, id> nodes_;
  std::unordered_map<id, id> regions_;
};

}  // namespace quiver::detail::inline QUIVER_ISA::rt
