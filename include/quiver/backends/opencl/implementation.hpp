#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include <quiver/backends/opencl/driver.hpp>
#include <quiver/backends/opencl/open.hpp>

// NOLINTBEGIN(misc-definitions-in-headers): see QUIVER_ONCE
namespace quiver::inline QUIVER_ISA::opencl {

QUIVER_ONCE std::vector<runtime::device_info> devices() {
  const detail::opencl::census found;
  std::vector<runtime::device_info> all;
  all.reserve(found.usable.size());
  for (const cl::Device& one : found.usable) all.push_back(detail::opencl::info_of(one, static_cast<int>(all.size())));
  return all;
}

QUIVER_ONCE result<runtime::accelerator> open(const runtime::device_options& settings) {
  const detail::opencl::census found;
  if (settings.number < 0 || settings.number >= std::ssize(found.usable))
    return detail::make_error(errc::no_device, "there is no OpenCL device {}: {}", settings.number, found.summary());
  auto made = detail::opencl::driver::make(found.usable[static_cast<std::size_t>(settings.number)], settings);
  if (!made) return made.error();
  return runtime::accelerator{*std::move(made), settings};
}

}  // namespace quiver::inline QUIVER_ISA::opencl
// NOLINTEND(misc-definitions-in-headers)
