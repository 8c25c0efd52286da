#pragma once

#include <taskflow/taskflow.hpp>

#include <quiver/parallel.hpp>

#include "measure.hpp"

/// Two threads for each library. The races run on one of Taskflow's, as its `corun` must.
struct stadium {
  bench::report report;
  quiver::pool workers{2};
  tf::Executor taskflow{2};
};

void race_empty_nodes(stadium& at);
void race_fan(stadium& at);
void race_wavefronts(stadium& at);
void race_pipeline(stadium& at);
void race_matmul(stadium& at);
void race_automatic(stadium& at);
