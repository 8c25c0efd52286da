#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <quiver/core/placement.hpp>
#include <quiver/core/platform.hpp>

namespace quiver::detail::inline QUIVER_ISA::rt {

/// Whether all of `name` fits a pattern in which `*` stands for any text.
constexpr bool fits_pattern(std::string_view name, std::string_view pattern) {
  std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return name == pattern;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  for (name.remove_prefix(star);;) {
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    if (star == std::string_view::npos) return name.ends_with(pattern);
    const std::size_t found = name.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return false;
    name.remove_prefix(found + star);
  }
}

inline std::string in_lower_case(std::string_view words) {
  std::string lower{words};
  for (char& letter : lower) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return lower;
}

}  // namespace quiver::detail::inline QUIVER_ISA::rt

namespace quiver::inline QUIVER_ISA::runtime {

/// Overrides where and how some nodes run.
struct execution_plan {
  struct rule {
    std::string name;  ///< a node's; one that has none goes by its operator's
    placement place{};
    bool is_pattern = false;  ///< each `*` in the name then stands for any text
  };

  /// A later one overrides an earlier. Letter case counts only if some node matches in that case, and `compile` fails
  /// if one matches no node at all.
  std::vector<rule> rules;
};

}  // namespace quiver::inline QUIVER_ISA::runtime
