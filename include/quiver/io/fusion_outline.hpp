#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <string>
#include <vector>

#include <fmt/format.h>

#include <quiver/core/platform.hpp>
#include <quiver/plan/plan.hpp>

// What parallel fusion has decided, in words.

namespace quiver::detail::inline QUIVER_ISA {

inline std::string spell_time(double nanoseconds) {
  if (std::abs(nanoseconds) < 1e3) return fmt::format("{:.0f} ns", nanoseconds);
  return std::abs(nanoseconds) < 1e6 ? fmt::format("{:.1f} us", nanoseconds / 1e3)
                                     : fmt::format("{:.1f} ms", nanoseconds / 1e6);
}

inline std::string spell_group(const fusion_group& group) {
  constexpr std::array forms{"in one launch", "in the lanes of vectors", "as one wider product",
                             "in one fork and join"};
  const std::string members = fmt::format("{} member{} {}", group.members.count, group.members.count == 1 ? "" : "s",
                                          forms[static_cast<std::size_t>(group.form)]);
  const std::string times =
      fmt::format("{} apart, {} fused", spell_time(group.apart), spell_time(group.decision.nanoseconds));
  if (group.decision.kind == fusion::none)
    return fmt::format("refused: {}, as {}{}", members, group.refusal,
                       group.apart > 0 ? fmt::format(" ({})", times) : "");
  return fmt::format("{} fusion: {}; {}, a gain of {}",
                     group.decision.kind == fusion::block ? "block" : "block-pipeline", members, times,
                     spell_time(group.apart - group.decision.nanoseconds));
}

inline std::string spell_member(const plan& p, const fusion_group& group, const group_member& one) {
  std::string line = fmt::format("{:?}", p.name_of(p.nodes[one.node]));
  if (group.apart == 0) return line;
  line += fmt::format(": {:.0f} operations, {:.0f} bytes",
                      one.work.operations + one.work.steps + one.work.approximations, one.work.bytes);
  const auto [first, count] = one.share;
  if (group.decision.kind == fusion::none) return line;
  if (group.form != fusion_form::launch) return line + fmt::format(", part {}", &one - &p.members[group.members.first]);
  return line +
         (count == 1 ? fmt::format(", block {}", first) : fmt::format(", blocks {} to {}", first, first + count - 1));
}

/// A line for each group, and an indented one for each of its members.
inline std::vector<std::string> spell_groups(const plan& p) {
  std::vector<std::string> lines;
  for (const fusion_group& group : p.groups) {
    lines.push_back(spell_group(group));
    for (const group_member& one : p.members[group.members]) lines.push_back("  " + spell_member(p, group, one));
  }
  return lines;
}

}  // namespace quiver::detail::inline QUIVER_ISA
