#pragma once

// Devices that speak OpenCL.

#include <quiver/runtime.hpp>
//
#include <quiver/backends/opencl/open.hpp>
#include <quiver/backends/opencl/unless_compiled.hpp>
