#pragma once

#include <cstddef>
#include <string>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <range/v3/view/transform.hpp>

#include <quiver/core/platform.hpp>
#include <quiver/io/outline.hpp>

// An outline as indented text.

namespace quiver::detail::inline QUIVER_ISA {

inline std::string line_of(const outline& whole, const outline::entry& entry) {
  std::string line = entry.results + (entry.results.empty() || entry.formula.empty() ? "" : " = ") + entry.formula;
  if (!entry.waits.empty()) {
    const auto handle = [&](int before) { return whole.entries[before].handle; };
    line += fmt::format(" after {}", fmt::join(entry.waits | ranges::views::transform(handle), ", "));
  }
  if (!entry.origin.empty()) line += "  # " + entry.origin;
  return entry.place.empty() ? line : fmt::format("{}{}{}", line, entry.origin.empty() ? "  # " : ", ", entry.place);
}

// NOLINTNEXTLINE(misc-no-recursion): by nesting, not by length
inline void list_sections(std::string& out, const outline& whole, rows sections, std::size_t indent) {
  for (const outline::section& section : whole.sections[sections]) {
    if (section.entries.empty()) continue;
    out += fmt::format("{:{}}{}:\n", "", indent, section.title);
    for (const int number : section.entries) {
      out += fmt::format("{:{}}{}\n", "", indent + 2, line_of(whole, whole.entries[number]));
      list_sections(out, whole, whole.entries[number].sections, indent + 4);
    }
  }
}

inline std::string write_listing(const outline& whole) {
  std::string out = whole.caption.empty() ? "" : whole.caption + '\n';
  list_sections(out, whole, outline::lifetimes, 0);
  return out;
}

}  // namespace quiver::detail::inline QUIVER_ISA
