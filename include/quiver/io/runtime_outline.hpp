#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <range/v3/view/take.hpp>
#include <range/v3/view/transform.hpp>

#include <quiver/core/platform.hpp>
#include <quiver/io/fusion_outline.hpp>
#include <quiver/io/graph_outline.hpp>
#include <quiver/io/plan_outline.hpp>
#include <quiver/plan/estimate.hpp>
#include <quiver/runtime/engine.hpp>

namespace quiver::inline QUIVER_ISA::runtime {

/// The stages of scheduling, in order. All but the first need the inputs' types.
enum class stage : std::uint8_t {
  verified,   ///< each function, pruned and sorted
  inferred,   ///< each subgraph's primitives, with their types
  placement,  ///< the same after folding, each with where it runs and why
  optimised,  ///< the host's and each device's, after fusion
  fusion,     ///< the groups that parallel fusion made or refused, and the time that is predicted
  kernels,    ///< each choice from the registry
  subgraphs,  ///< the nodes of each, and what ends it
  arrows,     ///< each subgraph's steps, and the places that their values come from and go to
  memory,     ///< the buffers of each subgraph, and the steps that each lives through
};

}  // namespace quiver::inline QUIVER_ISA::runtime

namespace quiver::detail::inline QUIVER_ISA::rt {

/// Outlines several graphs, each within an entry of its own.
class collected_outline {
 public:
  collected_outline(std::string caption, const char* title) {
    whole_.caption = std::move(caption);
    whole_.sections = {{}, {}, {title}};
  }

  void add(const std::string& heading, const outline& part) {
    const int first_entry = whole_.entries.size;
    const int first_section = whole_.sections.size;
    for (outline::entry entry : part.entries) {
      for (int& source : entry.sources) source += first_entry;
      for (int& before : entry.waits) before += first_entry;
      entry.sections.first += first_section;
      whole_.entries.push(entry);
    }
    for (outline::section section : part.sections) {
      for (int& entry : section.entries) entry += first_entry;
      whole_.sections.push(section);
    }
    const outline::entry owner{"", "", heading, part.caption, {}, {}, {first_section, outline::lifetimes.count}};
    whole_.sections[run_region].entries.push_back(whole_.entries.push(owner));
  }

  outline take() && { return std::move(whole_); }

 private:
  outline whole_;
};

/// Lines with no arrows between them.
inline outline outline_lines(std::string caption, const char* title, const words_list& lines) {
  outline out{std::move(caption), {}, {{}, {}, {title}}};
  for (const std::string& line : lines)
    out.sections[run_region].entries.push_back(out.entries.push({"", "", line, ""}));
  return out;
}

/// A graph that has been scheduled, with only its live nodes, in their order.
inline outline outline_live(const graph& g) {
  outline out = outline_graph(g);
  table<bool> shown(out.entries.size, false);
  for (outline::section& section : out.sections) {
    for (const int entry : std::exchange(section.entries, {})) shown[entry] = true;
  }
  for (id r = 0; r < g.regions.size; ++r) {
    for (const id n : g.order[g.regions[r].nodes]) {
      if (shown[n]) out.sections[r].entries.push_back(n);
    }
  }
  for (int result = g.nodes.size; result < shown.size; ++result) out.sections[run_region].entries.push_back(result);
  return out;
}

inline constexpr int most_elements_shown = 8;

/// Its type, and its elements if they are few.
inline std::string spell_datum(const datum& one) {
  if (!one.numeric() || one.type().shape.size() > most_elements_shown) return std::string{described_as(one).view()};
  words_list numbers;
  for (const index bits : bits_in(one)) numbers.push_back(spell_number(one.type().dtype, bits));
  return spell_call(spelled(one.type()), numbers);
}

inline std::string spell_setting(std::int64_t number) { return fmt::to_string(number); }
inline std::string spell_setting(double number) { return fmt::format("{:g}", number); }
inline std::string spell_setting(const std::string& words) { return fmt::format("{:?}", words); }
inline std::string spell_setting(const datum& tensor) { return spell_datum(tensor); }

template <class T>
std::string spell_setting(const std::vector<T>& all) {
  const auto spell = [](const T& one) { return spell_setting(one); };
  return fmt::format("[{}{}]",
                     fmt::join(all | ranges::views::take(most_elements_shown) | ranges::views::transform(spell), ", "),
                     all.size() > most_elements_shown ? ", ..." : "");
}

/// Adds what a function's nodes leave to its module: constants, attributes, and the types of its inputs.
inline void annotate(outline& out, const graph& g, const module& whole, bool is_main) {
  for (id number = 0; number < g.nodes.size; ++number) {
    const node& n = g.nodes[number];
    std::string& formula = out.entries[number].formula;
    const index which = n.attributes.count > 0 ? g.attribute(n, 0) : none;
    const auto position = static_cast<std::size_t>(which);
    if (n.op == opcode::stored) formula = which == omitted ? "left out" : spell_datum(whole.constants[position]);
    if (n.op == opcode::input && is_main) formula += " of " + printable(whole.inputs[position].type_text());
    if (n.op != opcode::deferred || which < 0) continue;
    for (const auto& [name, setting] : whole.operations[position].attributes) {
      const std::string words = std::visit([](const auto& one) { return spell_setting(one); }, setting);
      formula.pop_back();
      formula += fmt::format("{}{}={})", formula.ends_with('(') ? "" : ", ", printable(name), words);
    }
  }
}

/// As they were written, or with `prepared` as they were verified.
inline outline outline_functions(const module& whole, const schedulable* prepared) {
  collected_outline all{"", "functions"};
  for (int k = 0; const function& each : whole.functions) {
    const graph& g = prepared != nullptr ? prepared->verified(k) : each.body;
    outline one = g.regions.size == 0   ? outline_lines("never defined", "", {})
                  : prepared != nullptr ? outline_live(g)
                                        : outline_graph(g);
    annotate(one, g, whole, k == 0);
    if (whole.functions.size() == 1) return one;
    all.add(fmt::format("function {} {:?}", k++, each.name), one);
  }
  return std::move(all).take();
}

inline outline outline_kernels(const subgraph_record& part) {
  words_list lines;
  for (const auto& [node_name, key] : part.kernels) {
    lines.push_back(fmt::format("{:?}: {} for {} on the cpu, from {}", node_name, printable(key.op),
                                key.dtype ? quiver::name_of(*key.dtype) : "any type", printable(key.provider)));
  }
  return outline_lines("", "kernels", lines);
}

inline outline outline_members(const subgraph_record& part) {
  words_list lines;
  for (const std::string& name : part.nodes) lines.push_back(fmt::format("{:?}", name));
  return outline_lines("", "nodes", lines);
}

inline outline outline_memory(const plan& p) {
  words_list lines;
  const int first = p.first_run_step();
  for (const buffer& one : p.buffers) {
    if ((one.at.in != space::arena && one.at.in != space::local) || one.last < one.first) continue;
    lines.push_back(fmt::format(
        "{}@{}: {} bytes for {}, from [{}] to [{}]", one.at.in == space::arena ? "arena" : "local", one.at.offset,
        one.bytes, one.value == none ? "scratch" : spelled(p.type(one.value)), one.first - first, one.last - first));
  }
  return outline_lines(spell_footprint(p.bytes), "buffers", lines);
}

/// For text that has its own quotes.
inline std::string printable_but_quotes(const std::string& words) {
  std::string line = printable(words);
  for (std::size_t at = 0; (at = line.find("\\\"", at)) != std::string::npos; ++at) line.erase(at, 1);
  return line;
}

/// Grey for the host, and a hue for each other site; a stronger one for reduced precision.
inline std::string_view colour_of(const node_place& place) {
  using shades = std::array<std::string_view, 2>;
  constexpr std::array<shades, 5> palette{{{"#eeeeee", "#ffe9a8"},
                                           {"#cfe5fb", "#8fc1f2"},
                                           {"#d3f0cf", "#96d98d"},
                                           {"#f9d9c2", "#f2ad7c"},
                                           {"#e6d5f5", "#c5a0e8"}}};
  const auto hue = static_cast<std::size_t>(place.number == 0 ? 0 : 1 + ((place.number - 1) % 4));
  return palette[hue][place.stored == precision::fp32 ? 0 : 1];
}

/// What is computed once is left out.
inline outline outline_places(const subgraph_record& part) {
  outline out = outline_live(part.placed);
  out.sections[model_region].entries.clear();
  for (outline::entry& entry : out.entries) {
    std::erase_if(entry.sources, [&](int source) { return part.placed.nodes[source].region == model_region; });
  }
  std::map<std::string, int> counts;
  for (int number = 0; const node_place& place : part.places) {
    outline::entry& entry = out.entries[number++];
    if (place.site.empty()) continue;
    const std::string site =
        printable(place.site) +
        (place.stored == precision::fp32 ? "" : fmt::format(" in {}", quiver::name_of(place.stored)));
    entry.place = fmt::format("on {}: {}", site, printable_but_quotes(place.reason));
    entry.colour = colour_of(place);
    ++counts[site];
  }
  for (const auto& [site, count] : counts)
    out.caption += fmt::format("{}{} on {}", out.caption.empty() ? "" : ", ", count, site);
  return out;
}

inline outline outline_plan_stage(const plan& p, runtime::stage shown) {
  if (shown == runtime::stage::optimised) return outline_live(p);
  if (shown == runtime::stage::fusion)
    return outline_lines("predicted: " + spell_time(predicted_nanoseconds(p)), "groups", spell_groups(p));
  return shown == runtime::stage::memory ? outline_memory(p) : outline_plan(p);
}

inline outline outline_stage(const subgraph_record& part, runtime::stage shown) {
  switch (shown) {
    case runtime::stage::inferred: return outline_graph(part.inferred);
    case runtime::stage::placement: return outline_places(part);
    case runtime::stage::kernels: return outline_kernels(part);
    case runtime::stage::subgraphs: return outline_members(part);
    default: return outline_plan_stage(part.planned, shown);
  }
}

inline outline outline_survey(const survey& found, runtime::stage shown) {
  const auto spell = [](const auto& type) { return type ? spelled(*type) : "?"; };
  collected_outline all{fmt::format("outputs: {}{}", fmt::join(found.outputs | ranges::views::transform(spell), ", "),
                                    found.complete ? "" : "; more is planned once a run has the data"),
                        "subgraphs"};
  for (int k = 0; const subgraph_record& part : found.subgraphs) {
    all.add(fmt::format("subgraph {} of {:?}: {} node{}, up to {}", k++, part.function, part.nodes.size(),
                        part.nodes.size() == 1 ? "" : "s", printable_but_quotes(part.ending)),
            outline_stage(part, shown));
    if (shown != runtime::stage::optimised && shown != runtime::stage::fusion && shown < runtime::stage::arrows)
      continue;
    for (int number = 0; const auto& [site, planned] : part.offloaded)
      all.add(fmt::format("part {} of subgraph {}, on {}", number++, k - 1, site), outline_plan_stage(planned, shown));
  }
  return std::move(all).take();
}

}  // namespace quiver::detail::inline QUIVER_ISA::rt
