#pragma once

// Streams of steps through a pipeline, and their range-v3 view.

#include <quiver/parallel.hpp>
//
#include <quiver/actors/stream_view.hpp>
#include <quiver/dsl/stream.hpp>
