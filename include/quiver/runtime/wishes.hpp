#pragma once

#include <algorithm>
#include <cstddef>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <quiver/core/spelling.hpp>
#include <quiver/runtime/sites.hpp>

// Where a model's nodes and outputs are asked to be, by its graph, its options and its execution plan.

namespace quiver::detail::inline QUIVER_ISA::rt {

inline result<> require_device(device kind, const runtime::options& settings) {
  if ((kind != device::opencl && kind != device::cuda) || site_list{settings}.find(kind) != host) return {};
  std::vector<std::string> found{"cpu"};
  for (const runtime::accelerator& one : settings.devices)
    found.push_back(fmt::format("{} ({})", name_of(one.info().kind), one.info().name));
  return make_error(errc::no_device, "{} is asked for, and the options' devices are: {}", name_of(kind),
                    fmt::to_string(fmt::join(found, ", ")));
}

/// One of an execution plan's rules, for one module.
class rule_matcher {
 public:
  placement place;

  /// It fails if the rule matches no node.
  static result<rule_matcher> of(const runtime::execution_plan::rule& rule, const module& whole) {
    std::vector<std::string_view> names;
    for (const function& each : whole.functions) {
      for (const node& n : each.body.nodes) {
        if (n.op == opcode::deferred || n.op == opcode::branch || n.op == opcode::loop)
          names.push_back(each.body.name_of(n));
      }
    }
    for (const bool any_case : {false, true}) {
      rule_matcher made{rule, any_case};
      if (std::ranges::any_of(names, made)) return made;
    }
    nearest_names nearest{rule.name};
    for (const std::string_view name : std::set(names.begin(), names.end())) nearest.offer(name);
    return make_error(errc::invalid_argument, "the execution plan's {} {} matches no node{}",
                      rule.is_pattern ? "pattern" : "name", in_quotes(rule.name),
                      nearest.list("; the nearest names: "));
  }

  bool operator()(std::string_view node_name) const {
    const std::string name = any_case_ ? in_lower_case(node_name) : std::string{node_name};
    return is_pattern_ ? fits_pattern(name, wanted_) : name == wanted_;
  }

 private:
  rule_matcher(const runtime::execution_plan::rule& rule, bool any_case)
      : place(rule.place),
        wanted_(any_case ? in_lower_case(rule.name) : rule.name),
        is_pattern_(rule.is_pattern),
        any_case_(any_case) {}

  std::string wanted_;
  bool is_pattern_;
  bool any_case_;
};

/// Checks that the options name only what is there, and gives the execution plan's rules.
inline result<std::vector<rule_matcher>> check_wishes(const module& whole, const runtime::options& settings) {
  if (std::ranges::count(settings.delegates, nullptr) > 0)
    return error{errc::invalid_argument, "a delegate is a null pointer"};
  if (result<> there = require_device(settings.place.device, settings); !there) return there.error();
  std::vector<rule_matcher> rules;
  for (const runtime::execution_plan::rule& rule : settings.plan.rules) {
    const result<rule_matcher> matcher = rule_matcher::of(rule, whole);
    if (!matcher) return matcher.error();
    rules.push_back(*matcher);
  }
  for (const std::string& name : settings.device_outputs) {
    if (std::ranges::none_of(whole.outputs, [&](const runtime::port& one) { return fits_pattern(one.name, name); }))
      return make_error(errc::invalid_argument, "device_outputs: {} matches no output", in_quotes(name));
  }
  return rules;
}

/// The outputs that a device may compute, and that are not to stay there.
inline std::vector<std::size_t> outputs_for_host(const module& whole, const runtime::options& settings) {
  std::vector<std::size_t> found;
  for (std::size_t k = 0; !settings.devices.empty() && k < whole.outputs.size(); ++k) {
    const auto names_it = [&](const std::string& pattern) { return fits_pattern(whole.outputs[k].name, pattern); };
    if (std::ranges::none_of(settings.device_outputs, names_it)) found.push_back(k);
  }
  return found;
}

/// Leaves nothing unspecified in a verified graph. The rules override the graph, and that the options. A rule for a
/// branch or a loop is one for the nodes within it too.
inline result<> settle_wishes(graph& g, const std::vector<rule_matcher>& rules, const runtime::options& settings) {
  const placement usual = settings.place.within({device::automatic, precision::fp32});
  table<placement> ruled(g.regions.size, {});
  for (const id current : g.order) {  // a region comes after its owner's
    node& n = g.nodes[current];
    placement asked = ruled[n.region];
    for (const rule_matcher& rule : rules) {
      if (n.op != opcode::scope && rule(g.name_of(n))) asked = rule.place.within(asked);
    }
    std::fill_n(ruled.data + n.regions.first, n.regions.count, asked);
    n.placed = asked.within(n.placed).within(usual);
    if (n.placed.device == usual.device) continue;
    if (result<> there = require_device(n.placed.device, settings); !there)
      return there.error().blame(g.name_of(n), n.where), there;
  }
  return {};
}

}  // namespace quiver::detail::inline QUIVER_ISA::rt
