#pragma once

// The scheduler's code and its kernels, unless the project has compiled them once.

#if !defined(QUIVER_COMPILED_RUNTIME)
#include <quiver/runtime/elementwise_kernels.hpp>
#include <quiver/runtime/movement_kernels.hpp>
#include <quiver/runtime/product_kernels.hpp>
#include <quiver/runtime/reduction_kernels.hpp>
#include <quiver/runtime/scheduler.hpp>
#endif
