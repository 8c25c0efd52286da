#pragma once

#include <string>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <quiver/core/platform.hpp>
#include <quiver/io/formula.hpp>
#include <quiver/io/graph_outline.hpp>
#include <quiver/io/outline.hpp>
#include <quiver/plan/plan.hpp>

namespace quiver::detail::inline QUIVER_ISA {

inline std::string spell_footprint(const footprint& bytes) {
  return fmt::format("bytes: arena {}, local {}, state {}, store {}, setup {}", bytes.arena, bytes.local, bytes.state,
                     bytes.store, bytes.setup);
}

/// Outlines a plan's steps, and calls each value by its place. The first entries are the run's arguments.
class plan_outliner {
 public:
  explicit plan_outliner(const plan& p) : p_(p), out_(outline_regions(p)), writer_(p.buffers.size, none) {}

  outline run() && {
    if (p_.failed()) return std::move(out_);
    out_.caption = spell_footprint(p_.bytes);

    for (int k = 0; k < p_.arguments(); ++k) add_argument(k);
    for (int s = 0; s < p_.steps.size; ++s) add_step(s);

    const int first_task = out_.entries.size;
    for (int k = 0; k < p_.tasks.size; ++k) add_task(k);
    for (const ordering& one : p_.signals)
      out_.entries[first_task + one.after].waits.push_back(first_task + one.before);

    auto& run = out_.sections[run_region].entries;
    for (int k = 0; k < p_.inputs.size; ++k) run.push_back(k);
    for (id r = 0; r < p_.region_steps.size; ++r) {
      if (r == run_region && p_.tasks.size > 0) continue;
      for (const int s : p_.links[p_.region_steps[r]]) out_.sections[r].entries.push_back(entry_of(s));
    }
    for (int k = 0; k < p_.tasks.size; ++k) run.push_back(first_task + k);
    for (int k = p_.inputs.size; k < p_.arguments(); ++k) {
      if (writer_[k] != none) out_.entries[k].sources.push_back(writer_[k]);
      run.push_back(k);
    }
    return std::move(out_);
  }

 private:
  [[nodiscard]] int entry_of(int s) const { return p_.arguments() + s; }

  [[nodiscard]] std::string spell(const place& at) const {
    switch (at.in) {
      case space::local: return fmt::format("local@{}", at.offset);
      case space::arena: return fmt::format("arena@{}", at.offset);
      case space::state: return fmt::format("state@{}", at.offset);
      case space::store: return fmt::format("store@{}", at.offset);
      case space::setup: return fmt::format("setup@{}", at.offset);
      default: break;
    }
    const std::string argument = at.argument < p_.inputs.size ? fmt::format("input{}", at.argument)
                                                              : fmt::format("output{}", at.argument - p_.inputs.size);
    return at.offset == 0 ? argument : fmt::format("{}@{}", argument, at.offset);
  }

  [[nodiscard]] std::string spell(const endpoint& end) const {
    const place at = p_.place_of(end);
    if (at.in == space::literal) return spell_number(p_.type(end.value).tensor.dtype, at.offset);
    return end.moves && p_.type(end.value).managed() ? fmt::format("move({})", spell(at)) : spell(at);
  }

  [[nodiscard]] std::string declare(const endpoint& end) const {
    return fmt::format("{}: {}", spell(p_.place_of(end)), spelled(p_.type(end.value)));
  }

  void add_argument(int k) {
    const bool is_input = k < p_.inputs.size;
    const rows name = is_input ? p_.producer(p_.inputs[k]).name : p_.output_names[k - p_.inputs.size];
    out_.entries.push({"", declare({p_.buffers[k].value, k}), "", quoted_name(p_, name)});
    if (is_input) writer_[k] = k;
  }

  [[nodiscard]] std::string formula(const step& s) const {
    words_list inputs;
    for (const endpoint& end : p_.endpoints[s.inputs]) inputs.push_back(spell(end));
    switch (s.kind) {
      case step_kind::copy: return inputs.front();
      case step_kind::release: return spell_call("destroy", inputs);
      case step_kind::relay: return spell_call("relay", inputs);
      case step_kind::compute: break;
    }
    if (p_.nodes[s.node].regions.count > 0) inputs.resize(1);  // the rest are for its regions
    const std::string computed = formula_of(p_, p_.nodes[s.node], inputs);
    return s.scratch == none ? computed : fmt::format("{} using {}", computed, spell(p_.buffers[s.scratch].at));
  }

  void add_step(int number) {
    const step& s = p_.steps[number];
    const node& n = p_.nodes[s.node];
    words_list results;
    for (const endpoint& end : p_.endpoints[s.outputs]) results.push_back(declare(end));
    outline::entry entry{"", fmt::format("{}", fmt::join(results, ", ")), formula(s), ""};
    entry.origin = origin_of(p_, n, entry.formula);

    const int actor = number - p_.region_steps[model_region].count - p_.region_steps[instance_region].count;
    if (actor >= 0) {
      entry.handle = fmt::format("[{}]", actor);
      std::string& first = results.empty() ? entry.formula : entry.results;
      first = fmt::format("{} {}", entry.handle, first);
    }

    for (const endpoint& end : p_.endpoints[s.inputs]) {
      const int source = end.from == outside ? writer_[end.buffer] : entry_of(end.from);
      if (source != none) entry.sources.push_back(source);
    }
    for (const int before : p_.links[s.waits]) entry.waits.push_back(entry_of(before));
    if (s.kind == step_kind::compute) entry.sections = n.regions;
    for (const rows inner : p_.region_steps[entry.sections]) add_results(p_.links[inner], s, entry);

    for (const endpoint& end : p_.endpoints[s.outputs]) {
      if (actor < 0 || p_.place_of(end).in == space::argument) writer_[end.buffer] = entry_of(number);
    }
    out_.entries.push(entry);
  }

  /// A task owns a section with its steps, and its signals are control arrows. A stage waits for the one before it.
  void add_task(int number) {
    const task& one = p_.tasks[number];
    const bool is_stage = p_.mode.kind == strategy::pipeline;
    const std::string name = fmt::format("{} {}", is_stage ? "stage" : "task", number);
    outline::section members{is_stage ? "for each step" : fmt::format("in lane {}", one.lane)};
    for (const int s : p_.links[one.steps]) members.entries.push_back(entry_of(s));
    outline::entry entry{name, name, "", ""};
    entry.sections = {out_.sections.push(members), 1};
    if (is_stage && number > 0) entry.waits.push_back(out_.entries.size - 1);
    out_.entries.push(entry);
  }

  /// Draws an arrow to a branch or a loop from the last step of a region to write each of its outputs.
  void add_results(list<int> inner, const step& owner, outline::entry& entry) const {
    for (const endpoint& result : p_.endpoints[owner.outputs]) {
      int last = none;
      for (const int s : inner) {
        for (const endpoint& end : p_.endpoints[p_.steps[s].outputs]) last = end.buffer == result.buffer ? s : last;
      }
      if (last != none) entry.sources.push_back(entry_of(last));
    }
  }

  const plan& p_;
  outline out_;
  ids writer_;  ///< for each buffer that outlives a run: the entry that fills it
};

inline outline outline_plan(const plan& p) { return plan_outliner{p}.run(); }

}  // namespace quiver::detail::inline QUIVER_ISA
