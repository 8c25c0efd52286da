#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

// The test program defines some of OpenCL's functions. They pass each call on to the real ones, but for what is asked
// here.

namespace interposed {

struct settings {
  /// Answers for `clGetDeviceInfo`, in place of the device's own numbers.
  std::map<unsigned, std::uint64_t> facts{};
  bool no_platforms = false;
  std::string appended_source{};
  /// The function that fails with `code`, once it has been called `after` times.
  std::string failing{};
  int code = 0;
  int after = 0;
};

struct record {
  std::map<std::string, int> calls{};
  std::size_t most_threads = 0;  ///< of the kernels that were launched
  std::uint64_t most_shared_bytes = 0;
  int references = 0;  ///< that the program holds, to contexts, queues, buffers, programs and kernels
};

settings& asked();
record& seen();

}  // namespace interposed
