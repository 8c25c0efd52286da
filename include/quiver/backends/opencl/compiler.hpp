#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include <quiver/backends/generator/generator.hpp>
#include <quiver/backends/kernel_cache.hpp>
#include <quiver/backends/opencl/calls.hpp>

namespace quiver::detail::inline QUIVER_ISA::opencl {

/// The first line of a build's log that tells of an error, or else its start.
inline std::string_view gist_of(std::string_view log) {
  constexpr std::size_t longest = 300;
  const std::size_t complaint = log.find("error");
  if (complaint != std::string_view::npos) log.remove_prefix(log.rfind('\n', complaint) + 1);
  log.remove_prefix(std::min(log.find_first_not_of('\n'), log.size()));
  return log.substr(0, std::min(log.find('\n'), longest));
}

/// Makes a device's kernels, from the cache if it can.
class compiler {
 public:
  compiler(cl::Context context, const cl::Device& one, kernel_cache cache)
      : context_(std::move(context)), device_(one), cache_(std::move(cache)) {
    const cl::Platform platform{one.getInfo<CL_DEVICE_PLATFORM>()};
    name_ = one.getInfo<CL_DEVICE_NAME>();
    driver_ = fmt::format("{}; {}; {}", platform.getInfo<CL_PLATFORM_VERSION>(), one.getInfo<CL_DEVICE_VERSION>(),
                          one.getInfo<CL_DRIVER_VERSION>());
    if ((one.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>() & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0)
      options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
  }

  /// One for each of the source's names.
  [[nodiscard]] result<std::vector<cl::Kernel>> compile(const generator::source& code, bool keeps_denormals) const {
    if (code.names().empty()) return std::vector<cl::Kernel>{};
    const std::string options = options_ + (keeps_denormals ? "" : " -cl-denorms-are-zero");
    const cache_key key{code.text(), options, name_, driver_};
    cl_int status = CL_SUCCESS;
    if (const std::optional<std::string> binary = cache_.find(key)) {
      const cl::Program kept{context_, {device_}, {{binary->begin(), binary->end()}}, nullptr, &status};
      if (auto kernels = build(kept, status, options, code)) return kernels;
    }
    const cl::Program fresh{context_, code.text(), false, &status};
    auto kernels = build(fresh, status, options, code);
    if (kernels && cache_.enabled()) {
      const cl::Program::Binaries binaries = fresh.getInfo<CL_PROGRAM_BINARIES>(&status);
      if (status == CL_SUCCESS && binaries.size() == 1 && !binaries[0].empty())
        cache_.keep(key, as_text(std::as_bytes(std::span{binaries[0]})));
    }
    return kernels;
  }

 private:
  /// `status` is that of making the program.
  [[nodiscard]] result<std::vector<cl::Kernel>> build(const cl::Program& program, cl_int status,
                                                      const std::string& options, const generator::source& code) const {
    if (status == CL_SUCCESS) status = program.build(device_, options.c_str());
    if (status == CL_BUILD_PROGRAM_FAILURE) {
      return make_error(errc::device_failed, "OpenCL cannot build the kernels for {}: {}", name_,
                        gist_of(program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device_)));
    }
    std::vector<cl::Kernel> kernels;
    for (const std::string& name : code.names()) {
      if (status == CL_SUCCESS) kernels.emplace_back(program, name.c_str(), &status);
    }
    if (result<> done = checked(status, "build the kernels"); !done) return done.error();
    return kernels;
  }

  cl::Context context_;
  cl::Device device_;
  kernel_cache cache_;
  std::string name_;
  std::string driver_;
  std::string options_ = "-cl-std=CL1.2 -w";
};

}  // namespace quiver::detail::inline QUIVER_ISA::opencl
