#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <quiver/io/json_text.hpp>
#include <quiver/runtime/execution_plan.hpp>

// {"version": 1, "nodes": [{"pattern": "/encoder/*", "device": "cuda", "precision": "fp16"}, {"name": ...}, ...]}

namespace quiver::detail::inline QUIVER_ISA::rt {

inline constexpr int execution_plan_version = 1;

/// Sets `to` to the value, up to `last`, that the key names if it is there. Returns what is wrong, or nothing.
template <class Enum>
std::string read_choice(const nlohmann::json& rule, const char* key, Enum last, Enum& to) {
  if (!rule.contains(key)) return {};
  const auto* const word = rule[key].get_ptr<const std::string*>();
  std::vector<std::string_view> known;
  for (int number = 1; number <= static_cast<int>(last); ++number) {
    known.push_back(quiver::name_of(static_cast<Enum>(number)));
    if (word != nullptr && in_lower_case(*word) == known.back()) return to = static_cast<Enum>(number), "";
  }
  return fmt::format("the {} is {}, and must be one of {}", key,
                     word != nullptr ? in_quotes(*word) : rule[key].type_name(), fmt::join(known, ", "));
}

/// Returns what is wrong, or nothing.
inline std::string read_rule(const nlohmann::json& from, runtime::execution_plan::rule& to) {
  if (std::string fault = misfit_keys(from, {"name", "pattern", "device", "precision"}); !fault.empty()) return fault;
  to.is_pattern = from.contains("pattern");
  if (to.is_pattern == from.contains("name")) return "it needs either a name or a pattern";
  const nlohmann::json& name = from[to.is_pattern ? "pattern" : "name"];
  if (!name.is_string()) return fmt::format("wanted a string to match, and got {}", name.type_name());
  to.name = name.get<std::string>();
  if (from.size() == 1) return "it needs a device or a precision";
  const std::string fault = read_choice(from, "device", device::automatic, to.place.device);
  return fault.empty() ? read_choice(from, "precision", precision::bf16, to.place.precision) : fault;
}

}  // namespace quiver::detail::inline QUIVER_ISA::rt

namespace quiver::inline QUIVER_ISA {

/// Reads an execution plan from JSON. It fails with `invalid_file` on any key or value that it does not know.
inline result<runtime::execution_plan> parse_execution_plan(std::string_view json) {
  using detail::invalid_file;
  const result<nlohmann::json> whole =
      detail::parse_versioned(json, detail::rt::execution_plan_version, {"version", "nodes"});
  if (!whole) return whole.error();
  if (!whole->contains("nodes") || !(*whole)["nodes"].is_array()) return invalid_file("it needs \"nodes\", an array");

  runtime::execution_plan made;
  for (const nlohmann::json& rule : (*whole)["nodes"]) {
    const std::string fault = detail::rt::read_rule(rule, made.rules.emplace_back());
    if (!fault.empty()) return invalid_file("nodes[{}]: {}", made.rules.size() - 1, fault);
  }
  return made;
}

/// The same from a file, of up to 16 MiB. Any failure names the path.
inline result<runtime::execution_plan> load_execution_plan(const std::filesystem::path& path) {
  return detail::load_text(path, "an execution plan", parse_execution_plan);
}

}  // namespace quiver::inline QUIVER_ISA
