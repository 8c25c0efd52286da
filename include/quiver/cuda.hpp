#pragma once

// NVIDIA's GPUs, and DLPack.

#include <quiver/runtime.hpp>
//
#include <quiver/backends/cuda/dlpack.hpp>
#include <quiver/backends/cuda/open.hpp>
#include <quiver/backends/cuda/unless_compiled.hpp>
