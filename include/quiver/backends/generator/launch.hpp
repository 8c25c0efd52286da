#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/runtime/device_plan.hpp>

// What the generator is told of a device, and what it makes for one.

namespace quiver::detail::inline QUIVER_ISA::generator {

enum class language : std::uint8_t {
  opencl,  ///< OpenCL C 1.2
  cuda,    ///< for NVRTC, with no headers
};

/// The defaults are those of a CUDA device.
struct dialect {
  generator::language language = language::cuda;
  int compute_units = 64;         ///< how many blocks it takes to give each part of the device one
  int max_threads = 1024;         ///< in a block
  index shared_bytes = 48 << 10;  ///< for a block
  int max_operands = 500;         ///< of a kernel: at least 64
  index registers = 64 << 10;     ///< for a block
  bool has_float64 = true;
  /// Above 0 for a processor, whose threads take turns: how many floats its vectors hold.
  int vector_lanes = 0;
};

/// A kernel's text depends on extents and types, but not on places, so like nodes have the same one.
struct kernel {
  std::string name;  ///< made from the text, and `extern "C"`
  /// One function, which needs the preamble. Its first line has all that comes before the name. It knows its place only
  /// by the macros `BLOCK` and `THREAD`, and `APART` marks the pointers that overlap nothing written.
  std::string text;
  index shared_bytes = 0;  ///< all static. If there are none, it has no barrier
  index registers = 0;     ///< about how many a thread needs
  /// The same as a function, `<name>_block`, for a group to call. After the kernel's parameters it takes the numbers of
  /// a block and of a thread, and `shared_bytes` of shared memory.
  std::string as_member{};
  std::map<std::string, std::string> members{};  ///< of a group: those functions by name, which it needs before it
};

/// A grid of one dimension.
struct launch {
  generator::kernel kernel;
  index blocks = 1;  ///< from 1 to 2^31 - 1
  int threads = 1;   ///< in each block
  /// In CUDA each is one parameter of 8 bytes: its address, or a literal's bits. In OpenCL a literal is one `ulong`,
  /// and any other is a buffer and then a `ulong` offset in bytes. None is empty. The first is the one that it writes.
  std::vector<rt::device_operand> operands;
};

}  // namespace quiver::detail::inline QUIVER_ISA::generator
