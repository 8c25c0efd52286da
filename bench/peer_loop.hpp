#pragma once

#include <tuple>

#include <oneapi/tbb/flow_graph.h>
#include <taskflow/taskflow.hpp>

#include "peer_graphs.hpp"

namespace bench {

/// The loop of task_graphs.hpp in Taskflow and in oneTBB. They choose the next node at the end of each, which spares
/// them a node for the test and one for the branch.
class peer_loops {
 public:
  static constexpr word count = 1000;

  tf::Taskflow tasks;
  word by_taskflow = 0;
  word by_tbb = 0;

  peer_loops() {
    auto [start, even, odd, stop] =
        tasks.emplace([this] { return by_taskflow = input, i_ = 0, next(); },
                      [this] { return by_taskflow = on_even(by_taskflow, i_++), next(); },
                      [this] { return by_taskflow = on_odd(by_taskflow, i_++), next(); }, [] {});
    for (tf::Task task : {start, even, odd}) task.precede(even, odd, stop);
    for (turn* from : {&even_turn_, &odd_turn_}) {
      tbb::flow::make_edge(tbb::flow::output_port<0>(*from), even_turn_);
      tbb::flow::make_edge(tbb::flow::output_port<1>(*from), odd_turn_);
    }
  }

  void run_tbb() {
    i_ = 0;
    even_turn_.try_put(input);
    graph_.wait_for_all();
  }

 private:
  using turn = tbb::flow::multifunction_node<word, std::tuple<word, word>>;  // lightweight nodes deadlock in a cycle

  [[nodiscard]] int next() const { return i_ == count ? 2 : (i_ & 4U) == 0 ? 0 : 1; }

  template <class Step>
  turn turn_of(Step step) {
    return {graph_, tbb::flow::unlimited, [this, step](word v, turn::output_ports_type& ports) noexcept {
              by_tbb = step(v, i_++);
              if (next() == 0) {
                std::get<0>(ports).try_put(by_tbb);
              } else if (next() == 1) {
                std::get<1>(ports).try_put(by_tbb);
              }
            }};
  }

  word i_ = 0;
  tbb::flow::graph graph_;
  turn even_turn_ = turn_of(on_even);
  turn odd_turn_ = turn_of(on_odd);
};

}  // namespace bench
