#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <vector>

#include <range/v3/algorithm/stable_sort.hpp>

#include <quiver/runtime/placer.hpp>

// Groups the units of one site into parts, with no cycle between those, and orders them so that devices work while the
// host does.
//
// Each unit has a level. That rises along every arrow that leaves a device or a delegate, so no path that leaves the
// units of one site and level can come back to them.

namespace quiver::detail::inline QUIVER_ISA::rt {

struct part {
  int site = host;
  ids units{};
  ids results{};  ///< the values that are read outside it
};

class part_finder {
 public:
  part_finder(const unit_graph& whole, const verdicts& placed, site_list sites)
      : whole_(whole), g_(whole.g), placed_(placed), sites_(sites), ranks_(g_.nodes.size, {}) {}

  /// Each comes after all that it needs.
  std::vector<part> run() && {
    for (const id unit : whole_.units) find_level(unit);
    for (int k = whole_.units.size - 1; k >= 0; --k) hasten_sources(whole_.units[k]);
    ids sorted = whole_.units;
    ranges::stable_sort(sorted, {}, [&](id unit) { return key_of(unit); });

    std::vector<part> parts;
    ids part_of(g_.nodes.size, none);
    for (const id unit : sorted) {
      if (parts.empty() || key_of(parts.back().units[0]) != key_of(unit)) parts.push_back({placed_[unit].site});
      parts.back().units.push(unit);
      part_of[unit] = static_cast<int>(parts.size()) - 1;
    }
    table<bool> listed(g_.values.size, false);
    sorted.push(g_.regions[run_region].exit);
    for (const id reader : sorted) {
      whole_.each_source(g_.nodes[reader], [&](id value) {
        const int from = part_of[g_.values[value].producer];
        if (from == none || from == part_of[reader] || g_.type(value).kind != type_kind::numeric) return;
        if (!std::exchange(listed[value], true)) parts[static_cast<std::size_t>(from)].results.push(value);
      });
    }
    return parts;
  }

 private:
  /// The order within a level.
  enum class phase : std::uint8_t { feeding, launching, computing, delegating };

  struct rank {
    int level = 0;
    phase turn = phase::computing;
    double behind = 0;  ///< of a host's unit: the nanoseconds of the host's longest path to its end, within its level
  };

  [[nodiscard]] std::tuple<int, phase, int> key_of(id unit) const {
    return {ranks_[unit].level, ranks_[unit].turn, placed_[unit].site};
  }

  void each_before(id unit, const auto& visit) const {
    whole_.each_source(g_.nodes[unit], [&](id value) { visit(g_.values[value].producer); });
    for (const id before : g_.operands[g_.nodes[unit].waits]) visit(before);
  }

  /// It also rises after long work on the host, so that what does not need that work is launched before it.
  [[nodiscard]] bool rises(id before, int site) const {
    if (placed_[before].site != host) return placed_[before].site != site;
    return sites_.is_device(site) && ranks_[before].behind > sites_.costs_at(site).transfer_nanoseconds;
  }

  void find_level(id unit) {
    const int site = placed_[unit].site;
    rank& own = ranks_[unit];
    each_before(unit, [&](id before) {
      own.level = std::max(own.level, ranks_[before].level + (rises(before, site) ? 1 : 0));
    });
    if (site != host) return void(own.turn = sites_.is_device(site) ? phase::launching : phase::delegating);
    each_before(unit, [&](id before) {
      if (ranks_[before].level == own.level) own.behind = std::max(own.behind, ranks_[before].behind);
    });
    own.behind += nanoseconds_on(sites_.costs_at(host), g_, g_.nodes[unit]);
  }

  void hasten_sources(id unit) {
    if (ranks_[unit].turn > phase::launching) return;
    each_before(unit, [&](id before) {
      if (placed_[before].site == host && ranks_[before].level == ranks_[unit].level)
        ranks_[before].turn = phase::feeding;
    });
  }

  // NOLINTBEGIN(*-ref-data-members)
  const unit_graph& whole_;
  const graph& g_;
  const verdicts& placed_;
  // NOLINTEND(*-ref-data-members)
  site_list sites_;
  table<rank> ranks_;  ///< for each node
};

}  // namespace quiver::detail::inline QUIVER_ISA::rt
