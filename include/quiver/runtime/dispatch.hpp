#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <utility>

#include <quiver/runtime/partitioner.hpp>
#include <quiver/runtime/precision_record.hpp>

namespace quiver::detail::inline QUIVER_ISA::rt {

/// The inputs of a draft's graph that are on one of the model's devices now.
inline std::map<id, int> resident_inputs(const graph& g, const draft& source, const datum* slots, site_list sites) {
  std::map<id, int> found;
  for (int k = 0; k < g.inputs.size; ++k) {
    const device_storage* const storage = storage_of(slots[source.arguments[static_cast<std::size_t>(k)].slot]);
    for (int site = 1; storage != nullptr && sites.is_device(site); ++site) {
      if (sites.device_at(site) == storage->home) found.emplace(g.inputs[k], site);
    }
  }
  return found;
}

/// Notes where each node runs. One that follows is shown with its first reader.
inline void record_places(subgraph_record& record, const unit_graph& whole, verdicts placed, site_list sites) {
  const graph& g = record.placed = whole.g;
  record.places.assign(static_cast<std::size_t>(g.nodes.size), {});
  const auto note = [&](id current, int site, std::string reason) {
    record.places[static_cast<std::size_t>(current)] = {site, std::string{sites.name_at(site)}, precision::fp32,
                                                        std::move(reason)};
  };
  for (int k = whole.units.size - 1; k >= 0; --k) {
    const verdict& own = placed[whole.units[k]];
    for (const id member : whole.members_of(whole.units[k])) {
      if (g.nodes[member].op != opcode::yield) note(member, own.site, own.reason);
    }
    for (id value : g.operands[g.nodes[whole.units[k]].inputs]) {
      while (whole.follows(value) && g.producer(value).region == run_region) {
        note(g.values[value].producer, own.site, "with its reader");
        value = g.producer(value).inputs.count > 0 ? g.input(g.producer(value), 0) : nothing;
      }
    }
  }
  record_precisions(record);
}

/// Decides where each node of a draft's graph runs, and leaves in that graph what the host does.
inline result<> dispatch(graph& g, draft& source, const kernel_chooser& kernels, const datum* slots, int threads) {
  const site_list sites{kernels.whole.settings};
  const bool has_choice = sites.end() > 1;
  if (g.failed() || (!has_choice && kernels.record == nullptr)) return {};
  schedule(g);
  const unit_graph whole{g};
  verdicts placed = placer{whole, sites, threads, resident_inputs(g, source, slots, sites)}.run();
  result<graph> left = has_choice ? partitioner{kernels, source, whole, placed}.run() : g;
  if (!left) return left.error();
  if (kernels.record != nullptr) record_places(*kernels.record, whole, std::move(placed), sites);
  g = *std::move(left);
  return {};
}

}  // namespace quiver::detail::inline QUIVER_ISA::rt
