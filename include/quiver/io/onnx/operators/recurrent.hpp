#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include <quiver/io/onnx/operators/activations.hpp>
#include <quiver/ops/sources.hpp>

// RNN, GRU and LSTM. The inputs of all the steps are multiplied at once, and a loop does the rest.

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

namespace recurrent_input {
inline constexpr int weights = 1;
inline constexpr int recurrence = 2;
inline constexpr int bias = 3;
inline constexpr int lengths = 4;
inline constexpr int first_state = 5;
inline constexpr int peepholes = 7;
}  // namespace recurrent_input

/// One direction of a layer.
struct direction {
  expansion& e;  // NOLINT(*-ref-data-members)
  index number = 0;
  index units = 0;
  std::span<const activation> functions;

  /// Its share of an input.
  [[nodiscard]] term own(int k) const { return picked(input(e, k), 0, number); }

  /// `count` gates' part of the last axis.
  [[nodiscard]] term gate(term all, index first, index count = 1) const {
    return part_of(all, rank_of(all) - 1, first * units, count * units);
  }

  /// `state` times the recurrent weights of `count` gates.
  [[nodiscard]] term recur(term state, index first, index count) const {
    return {e.b, ops::linear(e.b, state, part_of(own(recurrent_input::recurrence), 0, first * units, count * units))};
  }

  [[nodiscard]] term squash(std::size_t k, term x) const {
    return functions[k].apply(x, functions[k].alpha, functions[k].beta);
  }

  /// `squash`, after any clipping.
  [[nodiscard]] term activate(std::size_t k, term x) const {
    const auto* const limit = e.attributes.find<double>("clip");
    return squash(k, limit == nullptr ? x : clipped(x, -*limit, *limit));
  }
};

/// What the three layers differ in.
struct cell {
  const char* name;
  index gates;
  int states;
  std::array<std::string_view, 3> functions;  ///< by default
  /// The next states, from the gates' inputs and the present states. The first is the step's output.
  ids (*step)(const direction&, term gates, const ids& states);
};

inline ids simple_step(const direction& d, term gates, const ids& states) {
  return {d.activate(0, d.recur({gates.b, states[0]}, 0, 1) + gates)};
}

/// Whether a GRU adds its last gate's recurrent bias before the reset, and so not with the input's.
inline bool resets_last(const expansion& e) { return flag(e, "linear_before_reset"); }

inline ids gated_step(const direction& d, term gates, const ids& states) {
  const term h{gates.b, states[0]};
  const term recurred = d.recur(h, 0, resets_last(d.e) ? 3 : 2);
  const term update = d.activate(0, d.gate(gates, 0) + d.gate(recurred, 0));
  const term reset = d.activate(0, d.gate(gates, 1) + d.gate(recurred, 1));
  term memory = resets_last(d.e) ? d.gate(recurred, 2) : d.recur(reset * h, 2, 1);
  if (resets_last(d.e)) {
    if (d.e.has(recurrent_input::bias)) memory.value = memory + d.gate(d.own(recurrent_input::bias), 5);
    memory.value = reset * memory;
  }
  const term candidate = d.activate(1, d.gate(gates, 2) + memory);
  return {candidate + (update * (h - candidate))};
}

inline ids long_short_term_step(const direction& d, term from_input, const ids& states) {
  const term c{from_input.b, states[1]};
  const term gates = d.recur({c.b, states[0]}, 0, 4) + from_input;
  const auto opening = [&](index k, term seen) {
    if (!d.e.has(recurrent_input::peepholes)) return d.activate(0, d.gate(gates, k));
    return d.activate(0, d.gate(gates, k) + (d.gate(d.own(recurrent_input::peepholes), k) * seen));
  };
  const term admit = opening(0, c);
  const term kept = (flag(d.e, "input_forget") ? 1.0 - admit : opening(2, c)) * c;
  const term next = kept + (admit * d.activate(1, d.gate(gates, 3)));
  return {opening(1, next) * d.squash(2, next), next};
}

inline constexpr cell simple_cell{"RNN", 1, 1, {"Tanh"}, simple_step};
inline constexpr cell gated_cell{"GRU", 3, 1, {"Sigmoid", "Tanh"}, gated_step};
inline constexpr cell long_short_term_cell{"LSTM", 4, 2, {"Sigmoid", "Tanh", "Tanh"}, long_short_term_step};

/// Each direction's functions in turn. They take their parameters from two lists, in order.
inline std::vector<activation> activations_of(const expansion& e, const cell& kind, index directions) {
  std::vector<std::string> usual;
  for (index k = 0; k < directions; ++k)
    usual.insert(usual.end(), kind.functions.begin(), std::ranges::find(kind.functions, ""));
  auto names = e.attributes.get<std::vector<std::string>>("activations", usual);
  require(e.b, names.size() == usual.size() || names.size() == 2 * usual.size(),
          "it has a wrong number of activations");
  names.resize(usual.size());
  const auto alphas = e.attributes.get<std::vector<double>>("activation_alpha");
  const auto betas = e.attributes.get<std::vector<double>>("activation_beta");
  std::vector<activation> all;
  for (std::size_t alpha = 0, beta = 0; const std::string& name : names) {
    const auto* const found = std::ranges::find(activations, name, &activation::name);
    if (found == activations.end()) return refuse(e.b, "the activation ", in_quotes(name), " is not supported"), all;
    activation& one = all.emplace_back(*found);
    if (one.parameters > 0 && alpha < alphas.size()) one.alpha = alphas[alpha++];
    if (one.parameters > 1 && beta < betas.size()) one.beta = betas[beta++];
  }
  return all;
}

/// [..., batch, gates]: the input's part of each gate, with the biases.
inline term projected(const direction& d, const cell& kind, term x) {
  const term gates{x.b, ops::linear(x.b, x, d.own(recurrent_input::weights))};
  if (!d.e.has(recurrent_input::bias)) return gates;
  const term both = d.own(recurrent_input::bias);
  const index early = kind.gates - (resets_last(d.e) ? 1 : 0);
  return gates + (d.gate(both, 0, kind.gates) +
                  padded(d.gate(both, kind.gates, early), 0, 0, (kind.gates - early) * d.units, both.number(0)));
}

/// Returns the last states, and then [time, batch, units].
inline ids run_over_time(const direction& d, const cell& kind, term x, ids states, bool backwards) {
  flow_builder& b = d.e.b;
  const index steps = shape_of(x)[0];
  const shape history{steps, shape_of(x)[1], d.units};
  // A single step loses its time axis first, since nothing fuses across a change of shape.
  const term gates = projected(d, kind, steps == 1 ? picked(x, 0, 0) : x);
  const bool ragged = d.e.has(recurrent_input::lengths);
  const id lengths = ragged ? along(lengths_up_to(steps, input(d.e, recurrent_input::lengths)), 0, 2) : none;
  const auto advance = [&](term time, term row, const ids& now) {
    ids next = kind.step(d, row, now);
    next.push(next[0]);
    if (!ragged) return next;
    const term running = time < term{b, lengths};
    for (int k = 0; k < kind.states; ++k) next[k] = choose(running, {b, next[k]}, {b, now[k]});
    return next.back() = only_where(running, {b, next.back()}), next;
  };
  const term start{b, b.scalar(index{0})};
  // As in ONNX Runtime, a sequence of no steps ends in zeros.
  for (id& state : states) state = ragged ? only_where(start < term{b, lengths}, {b, state}) : state;
  if (history.size() == 0) return states.push(zeros(gates, history)), states;
  if (steps == 1) {
    ids last = advance(start, gates, states);
    return last.back() = reshaped({b, last.back()}, history), last;
  }
  states.append({ops::blank(b, {dtype_in(gates), history}), start});
  const auto counter = [&](const ids& now) { return term{b, now[now.size - 1]}; };
  const auto body = [&](const ids& now) {
    const term time = backwards ? like(start, steps - 1) - counter(now) : counter(now);
    ids next = advance(time, {b, ops::get_row(b, gates, time)}, now);
    next.back() = ops::set_row(b, now[kind.states], time, next.back());
    return next.push(counter(now) + 1.0), next;
  };
  const id first =
      b.loop(kind.name, location::nowhere(), states, [&](const ids& now) { return counter(now) < steps; }, body);
  ids last;
  for (int k = 0; k <= kind.states; ++k) last.push(first + k);
  return last;
}

inline bool require_layer(const expansion& e, const cell& kind, const shape& x, index directions, index units) {
  namespace at = recurrent_input;
  const index rows = kind.gates * units;
  require(e.b, integer(e, "hidden_size", units) == units, "the hidden_size is not the weights'");
  require_shape(e, at::weights, {directions, rows, x[2]});
  require_shape(e, at::recurrence, {directions, rows, units});
  require_shape(e, at::bias, {directions, 2 * rows});
  require_shape(e, at::lengths, {x[1]});
  require_shape(e, at::peepholes, {directions, 3 * units});
  for (int k = at::first_state; k < at::first_state + kind.states; ++k)
    require_shape(e, k, flag(e, "layout") ? shape{x[1], directions, units} : shape{directions, x[1], units});
  return ops::require_floating(e.b, e[0]);
}

inline void recurrent_layer(expansion& e, const cell& kind) {
  if (!require_rank(e, 0, 3, 3)) return;
  const int time_axis = flag(e, "layout") ? 1 : 0;  // a state has its directions there
  const term x = moved(input(e, 0), time_axis, 0);
  const int way = choice(e, "direction", {"forward", "reverse", "bidirectional"});
  const index directions = way == 2 ? 2 : 1;
  const index units = e.type(recurrent_input::recurrence).shape[2];
  const std::vector<activation> functions = activations_of(e, kind, directions);
  if (!require_layer(e, kind, shape_of(x), directions, units)) return;

  std::array<ids, 3> parts;  // of each output
  for (index k = 0; k < directions; ++k) {
    const direction d{e, k, units, std::span{functions}.subspan(k == 0 ? 0 : functions.size() / 2)};
    ids states;
    for (int at = recurrent_input::first_state; states.size < kind.states; ++at)
      states.push(e.has(at) ? picked(input(e, at), time_axis, k) : zeros(x, {shape_of(x)[1], units}));
    ids last = run_over_time(d, kind, x, states, way == 1 || k == 1);
    parts[0].push(regrouped(moved({e.b, last.pop()}, 0, time_axis), time_axis + 1, time_axis + 1, {1}));
    for (std::size_t output = 1; const id state : last)
      parts[output++].push(regrouped({e.b, state}, time_axis, time_axis, {1}));
  }
  for (int k = 0; k <= kind.states; ++k)
    e.give(joined(e.b, parts[static_cast<std::size_t>(k)], time_axis + (k == 0 ? 1 : 0)), k);
}

inline constexpr auto recurrent_operators = std::to_array<entry>({
    {"GRU",
     {"tttTTT", [](expansion& e) { recurrent_layer(e, gated_cell); },
      "activation_alpha:F activation_beta:F activations:S clip:f direction:s hidden_size:i layout:i "
      "linear_before_reset:i"}},
    {"LSTM",
     {"tttTTTTT", [](expansion& e) { recurrent_layer(e, long_short_term_cell); },
      "activation_alpha:F activation_beta:F activations:S clip:f direction:s hidden_size:i input_forget:i layout:i"}},
    {"RNN",
     {"tttTTT", [](expansion& e) { recurrent_layer(e, simple_cell); },
      "activation_alpha:F activation_beta:F activations:S clip:f direction:s hidden_size:i layout:i"}},
});

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
