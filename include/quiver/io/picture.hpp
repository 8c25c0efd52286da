#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include <quiver/core/platform.hpp>
#include <quiver/io/outline.hpp>

// An outline as boxes and arrows. Identifiers are made of numbers, so users' text occurs only in labels.

namespace quiver::detail::inline QUIVER_ISA {

struct dot_notation {
  static constexpr std::string_view opening = "digraph {\n  node [shape=box, fontname=monospace]\n";
  static constexpr std::string_view closing = "}\n";
  static constexpr std::string_view caption = "label=\"{}\"";
  static constexpr std::string_view box = "n{} [label=\"{}\"]";
  static constexpr std::string_view fill = "n{} [style=filled, fillcolor=\"{}\"]";
  static constexpr std::string_view open_frame = "subgraph cluster_{} {{ label=\"{}\"";
  static constexpr std::string_view close_frame = "}";
  static constexpr std::string_view data_arrow = "n{} -> n{}";
  static constexpr std::string_view control_arrow = "n{} -> n{} [style=dashed]";
  static constexpr std::string_view line_break = "\\n";

  /// A label takes `\N` for the node's name and the like, and HTML's entities.
  static std::string escape(std::string_view text) {
    std::string out;
    for (const char letter : text) {
      if (letter == '"' || letter == '\\') out += '\\';
      out += letter;
      if (letter == '&') out += "amp;";
    }
    return out;
  }
};

struct mermaid_notation {
  static constexpr std::string_view opening = "flowchart TD\n";
  static constexpr std::string_view closing{};
  static constexpr std::string_view caption = "caption>\"{}\"]";
  static constexpr std::string_view box = "n{}[\"{}\"]";
  static constexpr std::string_view fill = "style n{} fill:{},color:#000";
  static constexpr std::string_view open_frame = "subgraph region{} [\"{}\"]";
  static constexpr std::string_view close_frame = "end";
  static constexpr std::string_view data_arrow = "n{} --> n{}";
  static constexpr std::string_view control_arrow = "n{} -.-> n{}";
  static constexpr std::string_view line_break = "<br>";

  /// Even in quotes, Mermaid reads HTML, Markdown, TeX, icons and directives, so most punctuation becomes `#code;`.
  static std::string escape(std::string_view text) {
    std::string out;
    for (const char letter : text) {
      // Its lexer finds `direction TB` anywhere on a line, and the other two would make links.
      const bool completes_syntax = (letter == ' ' && out.ends_with("direction")) ||
                                    (letter == '.' && out.ends_with("www")) || (letter == '(' && out.ends_with(']'));
      if (completes_syntax || std::string_view{R"(!"#$%&'*-/:;<>?@\^_`{|}~)"}.find(letter) != std::string_view::npos) {
        out += fmt::format("#{};", int{letter});
      } else {
        out += letter;
      }
      // Its own stand-ins for the ends of a code begin with these.
      for (const auto& [mark, code] : {std::pair{"\u00b6", "#182;"}, std::pair{"\ufb02", "#64258;"}}) {
        if (out.ends_with(mark)) out.replace(out.rfind(mark), std::string::npos, code);
      }
    }
    return out;
  }
};

template <class Notation>
class picture_writer {
 public:
  explicit picture_writer(const outline& whole) : whole_(whole) {}

  std::string run() && {
    if (!whole_.caption.empty()) add(1, fmt::format(Notation::caption, Notation::escape(whole_.caption)));
    draw(outline::lifetimes, 1);
    // Arrows come last, since naming a box inside a frame would move it there.
    return fmt::format("{}{}{}{}", Notation::opening, boxes_, arrows_, Notation::closing);
  }

 private:
  void add(std::size_t depth, std::string_view line) { boxes_ += fmt::format("{:{}}{}\n", "", 2 * depth, line); }

  void draw(rows sections, std::size_t depth) {  // NOLINT(misc-no-recursion): by nesting, not by length
    for (int k = sections.first; k < sections.first + sections.count; ++k) {
      const outline::section& section = whole_.sections[k];
      if (section.entries.empty()) continue;
      add(depth, fmt::format(Notation::open_frame, k, Notation::escape(section.title)));
      for (const int number : section.entries) {
        const outline::entry& entry = whole_.entries[number];
        draw(entry.sections, depth + 1);
        add(depth + 1, fmt::format(Notation::box, number, label_of(entry)));
        if (!entry.colour.empty()) add(depth + 1, fmt::format(Notation::fill, number, entry.colour));
        for (const int from : std::set(entry.sources.begin(), entry.sources.end())) {
          arrows_ += fmt::format("  {}\n", fmt::format(Notation::data_arrow, from, number));
        }
        for (const int from : entry.waits) {
          arrows_ += fmt::format("  {}\n", fmt::format(Notation::control_arrow, from, number));
        }
      }
      add(depth, Notation::close_frame);
    }
  }

  static std::string label_of(const outline::entry& entry) {
    constexpr std::size_t width = 48;
    std::string label;
    const auto add_line = [&](std::string_view line) {
      if (!line.empty()) label.append(label.empty() ? "" : Notation::line_break).append(Notation::escape(line));
    };
    add_line(entry.results);
    const auto wrap = [&](std::string_view rest) {
      for (std::size_t space = rest.find(' ', width); space != std::string_view::npos; space = rest.find(' ', width)) {
        add_line(rest.substr(0, space));
        rest.remove_prefix(space + 1);
      }
      add_line(rest);
    };
    wrap(entry.formula);
    add_line(entry.origin);
    wrap(entry.place);
    return label;
  }

  const outline& whole_;
  std::string boxes_;
  std::string arrows_;
};

inline std::string write_dot(const outline& whole) { return picture_writer<dot_notation>{whole}.run(); }
inline std::string write_mermaid(const outline& whole) { return picture_writer<mermaid_notation>{whole}.run(); }

}  // namespace quiver::detail::inline QUIVER_ISA
