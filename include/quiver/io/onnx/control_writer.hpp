#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <quiver/io/onnx/loop_steps.hpp>
#include <quiver/io/onnx/ports.hpp>
#include <quiver/runtime/module.hpp>
#include <quiver/runtime/signature.hpp>

namespace quiver::detail::inline QUIVER_ISA::rt::onnx_file {

/// A subgraph of a node.
struct body {
  graph_message declared;
  std::function<ids(const graph_message&, list<id>)> add;  ///< gives one value for each output, even after a fault

  ids operator()(list<id> arguments) const { return add(declared, arguments); }
  [[nodiscard]] int outputs() const { return static_cast<int>(declared.outputs.size()); }
};

/// Writes one `If`, `Loop`, `Scan` or `SequenceMap` as the IR's branches and loops. An input that is left out is
/// `none`. Each returns the node's outputs, or after a fault any values.
class control_writer {
 public:
  control_writer(module_writer out, const char* label, std::string_view name, faults& log)
      : out_(out), label_(label), name_(name), log_(log) {}

  ids choose(const ids& inputs, const body& if_true, const body& if_false) {
    if (!expect(inputs.size == 1 && given(inputs), "it takes one condition") ||
        !expect(if_true.outputs() == if_false.outputs(), "its branches have different numbers of outputs"))
      return {};
    const id first = out_.b.branch(label_, location::nowhere(), inputs[0], 2,
                                   [&](int k) { return (k == 0 ? if_true : if_false)({}); });
    return results_from(first, if_true.outputs());
  }

  ids loop(ids inputs, const body& turn) {
    while (inputs.size < 2) inputs.push(none);
    const int states = inputs.size - 2;
    const ids initial = part(inputs, 2);
    if (!expect(given(initial), "an initial value is missing") ||
        !expect(std::ssize(turn.declared.inputs) == inputs.size,
                "its body must take the turn's number, the condition and each value") ||
        !expect(turn.outputs() > states, "its body must give the condition and each value"))
      return {};
    const id count = inputs[0] == none ? none : step(steps::count, {inputs[0]});
    ids carried{inputs[1] == none ? constant(true) : step(steps::condition, {inputs[1]})};
    carried.append(initial);
    const ids all = repeat(count, true, carried, turn.outputs(), [&](id number, list<id> now) {
      ids arguments{as_declared(number, turn.declared.inputs[0]), as_declared(now[0], turn.declared.inputs[1])};
      arguments.append(part(now, 1));
      ids next = turn(arguments);
      next[0] = next[0] == arguments[1] ? now[0] : step(steps::condition, {next[0]});
      return next;
    });
    ids outputs = part(all, 1);
    for (int k = states; k < outputs.size; ++k) outputs[k] = stack(outputs[k], 0, row_type(turn, k + 1));
    return outputs;
  }

  ids scan(const ids& inputs, const body& turn, const runtime::attributes& settings) {
    const int states = states_of(inputs, turn, settings,
                                 "num_scan_inputs:i! scan_input_axes:I scan_input_directions:I scan_output_axes:I "
                                 "scan_output_directions:I");
    if (log_) return {};
    const ids scanned = part(inputs, states);
    const int stacks = turn.outputs() - states;
    const sweep reading{one_each(settings, "scan_input_axes", scanned.size, -max_rank, max_rank - 1),
                        one_each(settings, "scan_input_directions", scanned.size, 0, 1)};
    const sweep writing{one_each(settings, "scan_output_axes", stacks, -max_rank, max_rank - 1),
                        one_each(settings, "scan_output_directions", stacks, 0, 1)};
    if (log_) return {};
    return scan_rows(step(steps::length, scanned, {{"axes", reading.axes}}), inputs, turn, reading, writing);
  }

  /// Opset 8's `Scan`: everything has a first axis for a batch, and the first input may give each member's length.
  ids scan_batch(const ids& with_lengths, const body& turn, const runtime::attributes& settings) {
    const ids inputs = part(with_lengths, std::min(with_lengths.size, 1));
    const int states = states_of(inputs, turn, settings, "num_scan_inputs:i! directions:I");
    if (log_) return {};
    const sweep reading{zeros(inputs.size - states), one_each(settings, "directions", inputs.size - states, 0, 1)};
    const sweep writing{zeros(turn.outputs() - states), zeros(turn.outputs() - states)};
    if (log_) return {};
    const id members = step(steps::length, inputs, {{"axes", zeros(inputs.size)}});
    ids outputs = repeat(members, false, {}, turn.outputs(), [&](id member, list<id> /*none*/) {
      ids own;
      for (const id input : inputs) own.push(step(steps::row, {input, member}));
      const id length = with_lengths[0] == none ? step(steps::length, part(own, states), {{"axes", reading.axes}})
                                                : step(steps::count, {step(steps::row, {with_lengths[0], member})});
      ids made = scan_rows(length, own, turn, reading, writing);
      for (int k = states; k < made.size; ++k) made[k] = step(steps::padded, {made[k], own[states]});
      return made;
    });
    for (int k = 0; k < outputs.size; ++k) {
      const tensor_type row = row_type(turn, k);
      outputs[k] = stack(outputs[k], 0, k < states ? row : without_rows(row, 0));
    }
    return outputs;
  }

  ids map(const ids& inputs, const body& each) {
    if (!expect(inputs.size > 0 && given(inputs), "an input is missing")) return {};
    return repeat(step(steps::common_length, inputs), false, {}, each.outputs(), [&](id number, list<id> /*none*/) {
      ids items;
      for (const id input : inputs) items.push(step(steps::item_or_whole, {input, number}));
      return each(items);
    });
  }

 private:
  using integers = runtime::attributes::integers;

  /// How a scan goes through each of its inputs, or of its outputs.
  struct sweep {
    integers axes;
    integers backwards;
  };

  static ids part(list<id> all, int first) { return list<id>{all.data + first, all.size - first}; }
  static bool given(list<id> all) { return std::ranges::find(all, none) == all.end(); }
  static integers zeros(int count) { return integers(static_cast<std::size_t>(count)); }

  bool expect(bool condition, std::string_view otherwise) {
    if (!condition) log_.invalid("{}", otherwise);
    return !log_;
  }

  id constant(auto number) { return out_.store(datum{number}, location::nowhere()); }

  id step(const definition& rule, list<id> inputs, runtime::attributes settings = {}) {
    return out_.b.name(out_.defer(label_, rule, inputs, location::nowhere(), std::move(settings)), name_);
  }

  ids results_from(id first, int count) {
    out_.b.name(first, name_);
    ids all;
    for (int k = 0; k < count; ++k) all.push(first + k);
    return all;
  }

  /// A loop of up to `count` turns, unless that is `none`, which `conditional` also ends once its first value is false.
  /// `turn` gives so many `results`: the next values, and then items. Returns the last values, then a list for each
  /// item.
  ids repeat(id count, bool conditional, list<id> initial, int results, const std::function<ids(id, list<id>)>& turn) {
    ids carried = initial;
    while (carried.size < results) carried.push(step(lists::make, {}));
    carried.push(constant(index{0}));
    if (conditional && count != none) count = step(steps::unless_false, {initial[0], count});
    id below = none;
    id test_region = none;
    const auto test = [&](const ids& now) {
      if (count == none) return now[0];
      test_region = out_.b.region;
      below = step(steps::binary<scalar_op::less>, {now[results], count});
      return conditional ? step(steps::both, {below, now[0]}) : below;
    };
    const id first = out_.b.loop(label_, location::nowhere(), carried, test, [&](const ids& now) {
      ids next = turn(now[results], {now.data, initial.size});
      // The count covers a condition that never changes, so the test can leave that out.
      graph& g = out_.b.g;
      if (conditional && count != none && next[0] == now[0])
        g.operands[g.nodes[g.regions[test_region].exit].inputs.first] = below;
      for (int k = initial.size; k < results; ++k) next[k] = step(lists::insert, {now[k], next[k]});
      next.push(step(steps::binary<scalar_op::add>, {now[results], constant(index{1})}));
      return next;
    });
    return results_from(first, results);
  }

  /// A body may take its turn's number and its condition as vectors of one.
  id as_declared(id scalar, const value_message& input) {
    const auto extents = read_port(input, log_).shape;
    return extents && extents->size() == 1 ? step(steps::as_vector, {scalar}) : scalar;
  }

  /// What a body says of an output, with 0 for each extent that it leaves open.
  tensor_type row_type(const body& of, int output) {
    const runtime::port said = read_port(of.declared.outputs[static_cast<std::size_t>(output)], log_);
    tensor_type type{said.dtype.value_or(dtype::float32), {}};
    for (std::size_t k = 0; !log_ && said.shape && k < said.shape->size(); ++k)
      type.shape.push_back(std::max<index>((*said.shape)[k].size, 0));
    return type;
  }

  static tensor_type without_rows(tensor_type row, index axis) {
    shape& extents = row.shape;
    if (extents.rank == max_rank) return {row.dtype, {0}};
    extents.push_back(0);
    const index position = std::clamp<index>(axis < 0 ? axis + extents.rank : axis, 0, extents.rank - 1);
    std::rotate(extents.extents + position, extents.extents + extents.rank - 1, extents.extents + extents.rank);
    return is_storable(row) ? row : tensor_type{row.dtype, {0}};
  }

  id stack(id items, index axis, const tensor_type& row) {
    const datum empty = datum_access::tensor(nullptr, without_rows(row, axis));
    return step(lists::join, {items}, {{"axis", axis}, {"new_axis", 1}, {"empty", empty}});
  }

  /// Checks a scan, and returns how many of its inputs are not scanned.
  int states_of(const ids& inputs, const body& turn, const runtime::attributes& settings, std::string_view signature) {
    const std::string misfit = attributes_misfit(signature, settings);
    const auto scanned = settings.get<index>("num_scan_inputs");
    const bool sound =
        expect(misfit.empty(), misfit) && expect(given(inputs), "an input is missing") &&
        expect(scanned > 0 && scanned <= inputs.size, "num_scan_inputs must be from 1 to the number of inputs") &&
        expect(turn.outputs() >= inputs.size - scanned, "its body must give each state");
    return sound ? inputs.size - static_cast<int>(scanned) : 0;
  }

  integers one_each(const runtime::attributes& settings, std::string_view name, int count, index least, index most) {
    auto all = settings.get<integers>(name, zeros(count));
    if (std::ssize(all) != count || std::ranges::any_of(all, [&](index one) { return one < least || one > most; }))
      log_.invalid("the attribute {} must be {} integers from {} to {}", in_quotes(name), count, least, most);
    return all;
  }

  ids scan_rows(id length, const ids& inputs, const body& turn, const sweep& reading, const sweep& writing) {
    const int states = inputs.size - static_cast<int>(reading.axes.size());
    const id last = step(steps::binary<scalar_op::subtract>, {length, constant(index{1})});
    ids outputs = repeat(length, false, {inputs.data, states}, turn.outputs(), [&](id number, list<id> now) {
      const id from_end = step(steps::binary<scalar_op::subtract>, {last, number});
      ids arguments = now;
      for (std::size_t k = 0; const id input : part(inputs, states)) {
        arguments.push(
            step(steps::row, {input, reading.backwards[k] != 0 ? from_end : number}, {{"axis", reading.axes[k]}}));
        ++k;
      }
      return turn(arguments);
    });
    for (int k = states; k < outputs.size; ++k) {
      const auto own = static_cast<std::size_t>(k - states);
      outputs[k] = stack(outputs[k], writing.axes[own], row_type(turn, k));
      if (writing.backwards[own] != 0) outputs[k] = step(steps::reversed, {outputs[k]}, {{"axis", writing.axes[own]}});
    }
    return outputs;
  }

  module_writer out_;
  const char* label_;
  std::string_view name_;
  faults& log_;  // NOLINT(*-ref-data-members)
};

}  // namespace quiver::detail::inline QUIVER_ISA::rt::onnx_file
