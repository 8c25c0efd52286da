#pragma once

#include <cstddef>

#include <quiver/backends/opencl/calls.hpp>
#include <quiver/runtime/device_driver.hpp>

namespace quiver::detail::inline QUIVER_ISA::opencl {

/// A block is a `cl::Buffer` on the heap.
inline const cl::Buffer& buffer_of(rt::device_address at) { return *static_cast<const cl::Buffer*>(at.block); }

/// A queue that keeps its order, in terms of addresses.
struct queue {
  cl::CommandQueue commands;

  result<> upload(rt::device_address to, const void* from, index bytes) const {
    return checked(commands.enqueueWriteBuffer(buffer_of(to), CL_TRUE, size(to.offset), size(bytes), from),
                   "copy to the device");
  }

  result<> download(void* to, rt::device_address from, index bytes) const {
    return checked(commands.enqueueReadBuffer(buffer_of(from), CL_TRUE, size(from.offset), size(bytes), to),
                   "copy from the device");
  }

  result<> copy(rt::device_address to, rt::device_address from, index bytes) const {
    return checked(
        commands.enqueueCopyBuffer(buffer_of(from), buffer_of(to), size(from.offset), size(to.offset), size(bytes)),
        "copy within the device");
  }

  result<> launch(const cl::Kernel& kernel, index blocks, index threads) const {
    return checked(commands.enqueueNDRangeKernel(kernel, cl::NullRange, size(blocks * threads), size(threads)),
                   "launch a kernel");
  }

 private:
  static std::size_t size(index number) { return static_cast<std::size_t>(number); }
};

}  // namespace quiver::detail::inline QUIVER_ISA::opencl
