#pragma once

// NVIDIA's GPUs.

#include <quiver/runtime.hpp>
//
#include <quiver/backends/cuda/open.hpp>
