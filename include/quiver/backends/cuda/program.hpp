#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include <quiver/backends/cuda/graph_writer.hpp>

namespace quiver::detail::inline QUIVER_ISA::cu {

/// A graph's nodes hold addresses, so it keeps a graph for each of the last few sets of those.
class program final : public rt::device_program {
 public:
  static constexpr std::size_t most_graphs = 16;

  program(const context& gpu, CUstream queue, CUstream capturing, std::vector<task> tasks)
      : gpu_(gpu), queue_(queue), capturing_(capturing), tasks_(std::move(tasks)) {}
  program(const program&) = delete;
  program(program&&) = delete;
  program& operator=(const program&) = delete;
  program& operator=(program&&) = delete;

  /// Its kernels must not be unloaded while they are queued.
  ~program() override {
    if (!graphs_.empty()) calls{gpu_}.in_any_case(gpu_.cuStreamSynchronize, queue_);
  }

  result<> launch(std::span<const rt::device_address> bases) override {
    calls call{gpu_};
    auto found = std::ranges::find_if(graphs_, [&](const bound& one) { return std::ranges::equal(one.bases, bases); });
    if (found == graphs_.end()) {
      if (!bind(call, bases)) return call.outcome();
      found = graphs_.end() - 1;
    }
    std::rotate(graphs_.begin(), found, found + 1);
    call(gpu_.cuGraphLaunch, graphs_.front().executable.get(), queue_);
    return call.outcome();
  }

 private:
  struct bound {
    std::vector<rt::device_address> bases;
    owned<CUgraph> graph;
    owned<CUgraphExec> executable{};
  };

  /// Adds a last graph, in place of the one that was used longest ago if there are too many.
  bool bind(calls& call, std::span<const rt::device_address> bases) {
    bound made{{bases.begin(), bases.end()}, graph_writer{call, capturing_, bases}.graph_of(tasks_)};
    if (!call.ok()) return false;
    if (graphs_.size() == most_graphs) {
      if (update(graphs_.back(), made)) made.executable = graphs_.back().executable;
      graphs_.pop_back();
    }
    if (made.executable == nullptr)
      made.executable = call.make(gpu_.cuGraphInstantiate, gpu_.cuGraphExecDestroy, made.graph.get(), 0);
    if (call.ok()) graphs_.push_back(std::move(made));
    return call.ok();
  }

  /// It is quicker than instantiating. But it cannot give a conditional node the new graph's handle.
  [[nodiscard]] bool update(const bound& old, const bound& fresh) const {
    CUgraphExecUpdateResultInfo details{};
    return std::ranges::none_of(tasks_, [](const task& one) { return one.condition.has_value(); }) &&
           calls{gpu_}(gpu_.cuGraphExecUpdate, old.executable.get(), fresh.graph.get(), &details);
  }

  const context& gpu_;  // NOLINT(*-ref-data-members)
  CUstream queue_;
  CUstream capturing_;
  std::vector<task> tasks_;
  std::vector<bound> graphs_;  ///< the last that was used is first
};

}  // namespace quiver::detail::inline QUIVER_ISA::cu
