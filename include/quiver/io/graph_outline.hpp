#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <quiver/core/platform.hpp>
#include <quiver/io/formula.hpp>
#include <quiver/io/outline.hpp>
#include <quiver/ir/graph.hpp>

namespace quiver::detail::inline QUIVER_ISA {

/// An outline with an empty section for each region, and any fault as its caption.
inline outline outline_regions(const graph& g) {
  outline out;
  if (g.failed()) out.caption = "fault: " + printable({g.fault.begin(), g.fault.end()});
  for (const char* title : {"once, in compile", "for each instance", "for each run"}) out.sections.push({title});
  for (id r = out.sections.size; r < g.regions.size; ++r) {
    const node& owner = g.nodes[g.regions[r].owner];
    const int k = r - owner.regions.first;
    if (owner.op == opcode::loop) {
      out.sections.push({k == 0 ? "while" : "do"});
    } else if (g.type(g.input(owner, 0)).kind == type_kind::dynamic ? std::string_view{owner.label} != "switch_on"
                                                                    : g.input_type(owner, 0).dtype == dtype::boolean) {
      out.sections.push({k == 0 ? "if true" : "if false"});
    } else {
      out.sections.push({fmt::format("case {}", k)});
    }
  }
  return out;
}

/// Outlines a finished graph's nodes in the order written. Entry `n` is node `n`.
class graph_outliner {
 public:
  explicit graph_outliner(const graph& g) : g_(g), out_(outline_regions(g)) {}

  outline run() && {
    for (id n = 0; n < g_.nodes.size; ++n) {
      out_.entries.push(describe(g_.nodes[n]));
      const bool hidden = n == g_.regions[run_region].exit || g_.nodes[n].op == opcode::scope || is_number(g_.nodes[n]);
      if (!hidden) out_.sections[g_.nodes[n].region].entries.push_back(n);
    }
    for (const ordering& arrow : g_.orderings) out_.entries[arrow.after].waits.push_back(arrow.before);

    const list<id> results = g_.operands[g_.nodes[g_.regions[run_region].exit].inputs];
    int k = 0;
    for (const rows name : g_.output_names) {
      add_result(fmt::format("output{}", k), results[k], name);
      ++k;
    }
    for (const id state : g_.states) add_result(fmt::format("next v{}", state), results[k++], g_.producer(state).name);
    return std::move(out_);
  }

 private:
  /// Numbers are written where they are used.
  [[nodiscard]] bool is_number(const node& n) const {
    return n.op == opcode::constant && !g_.type(n.outputs.first).is_tensor();
  }

  /// What to call an input of `user`. It draws the arrow too.
  std::string use(id value, outline::entry& user) const {
    const node& maker = g_.producer(value);
    if (value == nothing) return "nothing";
    if (is_number(maker)) return spell_number(g_.output_type(maker).dtype, g_.attribute(maker, 0));
    user.sources.push_back(g_.values[value].producer);
    return fmt::format("v{}", value);
  }

  [[nodiscard]] outline::entry describe(const node& n) const {
    outline::entry entry{fmt::format("v{}", n.outputs.first), "", "", ""};
    words_list inputs;
    for (const id value : g_.operands[n.inputs]) inputs.push_back(use(value, entry));
    entry.formula = formula_of(g_, n, inputs);
    entry.origin = origin_of(g_, n, entry.formula);

    words_list results;
    for (id value = n.outputs.first; value < n.outputs.first + n.outputs.count; ++value) {
      if (!results.empty() && g_.type(value).kind == type_kind::token) continue;
      results.push_back(fmt::format("v{}: {}", value, spelled(g_.type(value))));
    }
    entry.results = fmt::format("{}", fmt::join(results, ", "));

    entry.sections = n.regions;
    for (const region& inner : g_.regions[n.regions]) entry.sources.push_back(inner.exit);
    return entry;
  }

  void add_result(const std::string& target, id value, rows name) {
    outline::entry entry{target, target, "", quoted_name(g_, name)};
    entry.formula = use(value, entry);
    out_.sections[run_region].entries.push_back(out_.entries.push(entry));
  }

  const graph& g_;
  outline out_;
};

inline outline outline_graph(const graph& g) { return graph_outliner{g}.run(); }

}  // namespace quiver::detail::inline QUIVER_ISA
