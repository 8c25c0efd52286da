#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <range/v3/algorithm/stable_sort.hpp>

#include <quiver/backends/generator/launch.hpp>
#include <quiver/backends/opencl/calls.hpp>
#include <quiver/runtime/device_driver.hpp>

// What devices say of themselves.

namespace quiver::detail::inline QUIVER_ISA::opencl {

inline bool is_of_type(const cl::Device& one, cl_device_type type) {
  return (one.getInfo<CL_DEVICE_TYPE>() & type) != 0;
}

/// The full profile promises 64-bit integers, and room for 64 operands. A version reads `OpenCL C 1.2 ...`.
inline bool is_usable(const cl::Device& one) {
  return one.getInfo<CL_DEVICE_AVAILABLE>() != CL_FALSE && one.getInfo<CL_DEVICE_COMPILER_AVAILABLE>() != CL_FALSE &&
         one.getInfo<CL_DEVICE_ENDIAN_LITTLE>() != CL_FALSE && one.getInfo<CL_DEVICE_PROFILE>() == "FULL_PROFILE" &&
         one.getInfo<CL_DEVICE_OPENCL_C_VERSION>() >= "OpenCL C 1.2";
}

struct census {
  std::size_t platforms = 0;
  std::vector<cl::Device> usable;  ///< GPUs first, and processors last
  std::vector<cl::Device> others;

  census() {
    std::vector<cl::Platform> all;
    if (cl::Platform::get(&all) != CL_SUCCESS) return;
    platforms = all.size();
    for (const cl::Platform& platform : all) {
      std::vector<cl::Device> own;
      if (platform.getDevices(CL_DEVICE_TYPE_ALL, &own) != CL_SUCCESS) continue;
      for (const cl::Device& one : own) (is_usable(one) ? usable : others).push_back(one);
    }
    ranges::stable_sort(usable, {}, [](const cl::Device& one) {
      return is_of_type(one, CL_DEVICE_TYPE_CPU) ? 2 : is_of_type(one, CL_DEVICE_TYPE_GPU) ? 0 : 1;
    });
  }

  [[nodiscard]] std::string summary() const {
    if (platforms == 0) return "no OpenCL platform is installed";
    std::string text;
    for (int number = 0; const cl::Device& one : usable)
      text += fmt::format(", {}: {}", number++, one.getInfo<CL_DEVICE_NAME>());
    for (const cl::Device& one : others)
      text += fmt::format(", {} (which cannot compile full OpenCL C 1.2)", one.getInfo<CL_DEVICE_NAME>());
    return text.empty() ? "its platforms have no devices" : "found" + text.substr(1);
  }
};

inline runtime::device_info info_of(const cl::Device& one, int number) {
  const cl::Platform platform{one.getInfo<CL_DEVICE_PLATFORM>()};
  return {device::opencl, number, one.getInfo<CL_DEVICE_NAME>(),
          fmt::format("{} {}", platform.getInfo<CL_PLATFORM_NAME>(), one.getInfo<CL_DRIVER_VERSION>()),
          static_cast<std::int64_t>(one.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>())};
}

inline generator::dialect dialect_of(const cl::Device& one) {
  // A larger block may not have the registers that its kernel needs, and only a built kernel could tell.
  constexpr std::size_t safe_threads = 256;
  constexpr cl_ulong useful_shared_bytes = 48U << 10U;
  constexpr std::size_t operand_bytes = 16;
  const std::vector<std::size_t> sides = one.getInfo<CL_DEVICE_MAX_WORK_ITEM_SIZES>();
  const auto lanes = std::clamp<cl_uint>(one.getInfo<CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT>(), 4, 16);
  return {.language = generator::language::opencl,
          .compute_units = static_cast<int>(one.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>()),
          .max_threads = static_cast<int>(
              std::min({safe_threads, one.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(), sides.empty() ? 1 : sides[0]})),
          .shared_bytes = static_cast<index>(std::min(useful_shared_bytes, one.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>())),
          .max_operands = static_cast<int>(one.getInfo<CL_DEVICE_MAX_PARAMETER_SIZE>() / operand_bytes),
          .has_float64 = one.getInfo<CL_DEVICE_DOUBLE_FP_CONFIG>() != 0,
          .vector_lanes = is_of_type(one, CL_DEVICE_TYPE_CPU) ? static_cast<int>(lanes) : 0};
}

/// OpenCL tells neither how wide a compute unit is nor how fast the memory is, so these are low guesses.
inline cost_model costs_of(const cl::Device& one) {
  constexpr double most_extra_bytes = 16 << 20;
  const double units = std::max<cl_uint>(one.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>(), 1);
  // The processor's own kernels are faster than generated ones, however many of its cores the driver would use.
  if (is_of_type(one, CL_DEVICE_TYPE_CPU)) {
    return {.launch_nanoseconds = 10'000,
            .operations_a_nanosecond = 8,
            .steps_a_nanosecond = 8,
            .approximations_a_nanosecond = 0.1,
            .bytes_a_nanosecond = 8,
            .cached_bytes_a_nanosecond = 8,
            .lanes = 1,
            .workers = units,
            .block_nanoseconds = 100,
            .blocks_at_a_time = 256,
            .transfer_nanoseconds = 20'000,
            .link_bytes_a_nanosecond = 8,
            .most_extra_bytes = most_extra_bytes};
  }

  constexpr cl_uint nvidia = 0x10de;
  constexpr cl_uint amd = 0x1002;
  constexpr double share_of_peak = 0.25;
  const cl_uint vendor = one.getInfo<CL_DEVICE_VENDOR_ID>();
  const double lanes = vendor == nvidia || vendor == amd ? 64 : 8;
  const double gigahertz = std::max<cl_uint>(one.getInfo<CL_DEVICE_MAX_CLOCK_FREQUENCY>(), 100) / 1000.;
  cl_bool integrated = CL_FALSE;
  one.getInfo(CL_DEVICE_HOST_UNIFIED_MEMORY, &integrated);
  const double steps = lanes * units * gigahertz * share_of_peak;
  const double bytes = integrated != CL_FALSE ? 20 : std::max(20., lanes * units / 16);
  return {.launch_nanoseconds = 8'000,
          .operations_a_nanosecond = 2 * steps,
          .steps_a_nanosecond = steps,
          .approximations_a_nanosecond = steps / 16,
          .bytes_a_nanosecond = bytes,
          .cached_bytes_a_nanosecond = 2 * bytes,
          .cache_bytes = static_cast<double>(one.getInfo<CL_DEVICE_GLOBAL_MEM_CACHE_SIZE>()),
          .lanes = 1,
          .workers = units * lanes / 8,
          .block_nanoseconds = 500,
          .transfer_nanoseconds = 20'000,
          .link_bytes_a_nanosecond = 6,
          .most_extra_bytes = most_extra_bytes};
}

}  // namespace quiver::detail::inline QUIVER_ISA::opencl
