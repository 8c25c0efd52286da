#pragma once

#include <vector>

#include <quiver/runtime/accelerator.hpp>

namespace quiver::inline QUIVER_ISA::opencl {

/// The devices of every platform that can compile OpenCL C 1.2 in its full profile, GPUs first. There are none without
/// a platform.
QUIVER_ONCE std::vector<runtime::device_info> devices();

/// Opens one of those, with a context and a queue of its own. If it is missing, `errc::no_device` says what was found.
QUIVER_ONCE result<runtime::accelerator> open(const runtime::device_options& settings = {});

}  // namespace quiver::inline QUIVER_ISA::opencl
