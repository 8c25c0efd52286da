#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <quiver/core/platform.hpp>
#include <quiver/ir/graph.hpp>

namespace quiver::detail::inline QUIVER_ISA {

// NOLINTBEGIN(*-redundant-member-init): with these, a braced list can leave the member out

/// A graph or a plan in words, ready for any notation. Each string is one line of printable UTF-8.
struct outline {
  /// A node or a step: one line of text, or one box.
  struct entry {
    std::string handle;  ///< what those that wait for it call it
    std::string results;
    std::string formula;
    std::string origin;          ///< its name, its operator and its line
    std::vector<int> sources{};  ///< the entries that its data arrows come from
    std::vector<int> waits{};    ///< and its control arrows
    rows sections{};             ///< those of a branch or a loop
    std::string place{};         ///< where it runs, and why
    std::string_view colour{};   ///< of its box, as `#rrggbb`; or none
  };

  /// A region.
  struct section {
    std::string title;
    std::vector<int> entries{};
  };

  /// The sections that no entry owns.
  static constexpr rows lifetimes{model_region, 3};

  std::string caption;
  table<entry> entries;  ///< one that no section lists is not shown
  table<section> sections;
};

// NOLINTEND(*-redundant-member-init)

}  // namespace quiver::detail::inline QUIVER_ISA
