#pragma once

#include <string>
#include <string_view>

#if defined(CL_HPP_ENABLE_EXCEPTIONS)
#error "quiver: the OpenCL back end uses the C++ bindings without their exceptions"
#endif
#if !defined(CL_HPP_TARGET_OPENCL_VERSION)
#define CL_HPP_TARGET_OPENCL_VERSION 120   // NOLINT(*-macro-usage)
#define CL_HPP_MINIMUM_OPENCL_VERSION 120  // NOLINT(*-macro-usage)
#endif
#include <fmt/format.h>
#include <CL/opencl.hpp>

#include <quiver/core/result.hpp>

// OpenCL's C++ bindings, and their codes as errors.

namespace quiver::detail::inline QUIVER_ISA::opencl {

/// Names the codes that a sound program can meet.
inline std::string name_of_code(cl_int code) {
  switch (code) {
    case CL_DEVICE_NOT_AVAILABLE: return "CL_DEVICE_NOT_AVAILABLE";
    case CL_MEM_OBJECT_ALLOCATION_FAILURE: return "CL_MEM_OBJECT_ALLOCATION_FAILURE";
    case CL_OUT_OF_RESOURCES: return "CL_OUT_OF_RESOURCES";
    case CL_OUT_OF_HOST_MEMORY: return "CL_OUT_OF_HOST_MEMORY";
    case CL_BUILD_PROGRAM_FAILURE: return "CL_BUILD_PROGRAM_FAILURE";
    case CL_INVALID_WORK_GROUP_SIZE: return "CL_INVALID_WORK_GROUP_SIZE";
    case CL_INVALID_BUFFER_SIZE: return "CL_INVALID_BUFFER_SIZE";
    default: return fmt::format("error {}", code);
  }
}

/// Drivers may put off allocating a buffer until its first use, so any call can run out of memory.
inline result<> checked(cl_int code, std::string_view action) {
  if (code == CL_SUCCESS) return {};
  const bool memory =
      code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY || code == CL_INVALID_BUFFER_SIZE;
  return make_error(memory ? errc::out_of_memory : errc::device_failed, "OpenCL cannot {}: {}", action,
                    name_of_code(code));
}

}  // namespace quiver::detail::inline QUIVER_ISA::opencl
