#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include <fmt/format.h>

#include <quiver/backends/opencl/description.hpp>
#include <quiver/backends/opencl/program.hpp>

namespace quiver::detail::inline QUIVER_ISA::opencl {

class driver final : public rt::device_driver {
 public:
  static result<std::unique_ptr<driver>> make(const cl::Device& one, const runtime::device_options& settings) {
    cl_int status = CL_SUCCESS;
    const cl::Context context{one, nullptr, nullptr, nullptr, &status};
    const queue own{status == CL_SUCCESS ? cl::CommandQueue{context, one, 0, &status} : cl::CommandQueue{}};
    if (result<> done = checked(status, "open " + one.getInfo<CL_DEVICE_NAME>()); !done) return done.error();
    return std::make_unique<driver>(one, context, own, settings);
  }

  driver(const cl::Device& one, const cl::Context& context, queue own, const runtime::device_options& settings)
      : context_(context),
        queue_(std::move(own)),
        dialect_(dialect_of(one)),
        compiler_(context, one, kernel_cache{settings.kernel_cache}) {
    info = info_of(one, settings.number);
    costs = costs_of(one);
    generator::offer_groups(dialect_, preferences);
  }
  driver(const driver&) = delete;
  driver(driver&&) = delete;
  driver& operator=(const driver&) = delete;
  driver& operator=(driver&&) = delete;
  ~driver() override { queue_.commands.finish(); }

  [[nodiscard]] const char* lacks(const graph& g, const node& n) const override {
    return generator::lacks(dialect_, g, n);
  }

  result<std::unique_ptr<rt::device_program>> build(const rt::device_plan& work) override {
    return program::make(work, dialect_, compiler_, queue_);
  }

  result<void*> allocate(index bytes) override {
    cl_int status = CL_SUCCESS;
    auto made =
        std::make_unique<cl::Buffer>(context_, CL_MEM_READ_WRITE, static_cast<std::size_t>(bytes), nullptr, &status);
    if (status == CL_SUCCESS) return made.release();
    return make_error(errc::out_of_memory, "no memory on {} for {} bytes: {}", info.name, bytes, name_of_code(status));
  }

  /// OpenCL keeps a buffer until the commands that use it have ended.
  void release(void* block) noexcept override {
    const std::unique_ptr<cl::Buffer> gone{static_cast<cl::Buffer*>(block)};
  }

  result<> upload(rt::device_address to, const void* from, index bytes) override {
    return queue_.upload(to, from, bytes);
  }
  result<> download(void* to, rt::device_address from, index bytes) override {
    return queue_.download(to, from, bytes);
  }
  result<> finish() override { return checked(queue_.commands.finish(), "finish its work"); }

 private:
  cl::Context context_;
  queue queue_;
  generator::dialect dialect_;
  compiler compiler_;
};

}  // namespace quiver::detail::inline QUIVER_ISA::opencl
