#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include <library_types.h>

#include "support/cuda_mock/state.hpp"

// What cuBLASLt and cuDNN have in common.

namespace cuda_mock {

struct attributes {
  std::map<int, std::string> bytes;

  void set(int name, const void* value, std::size_t size) { bytes[name].assign(static_cast<const char*>(value), size); }

  template <class T>
  [[nodiscard]] std::vector<T> all(int name) const {
    const std::string& own = bytes.at(name);
    std::vector<T> values(own.size() / sizeof(T));  // NOLINT(bugprone-sizeof-*)
    std::memcpy(static_cast<void*>(values.data()), own.data(), own.size());
    return values;
  }

  template <class T>
  [[nodiscard]] T get(int name, T otherwise = {}) const {
    if (!bytes.contains(name)) return otherwise;
    // NOLINTNEXTLINE(bugprone-sizeof-*)
    return keeps(bytes.at(name).size() == sizeof(T), "an attribute has its type's size") ? all<T>(name)[0] : otherwise;
  }
};

/// Floating-point numbers in the device's memory.
struct numbers {
  cudaDataType type;
  void* start;

  [[nodiscard]] bool has(std::int64_t count, std::size_t alignment) const {
    return on_device(start, static_cast<std::size_t>(count) * (type == CUDA_R_32F ? 4 : 2), alignment);
  }

  float operator[](std::int64_t i) const {
    if (type == CUDA_R_32F) return static_cast<float*>(start)[i];
    const std::uint32_t bits = static_cast<std::uint16_t*>(start)[i];
    return type == CUDA_R_16BF ? std::bit_cast<float>(bits << 16)
                               : std::bit_cast<half>(static_cast<std::uint16_t>(bits));
  }

  void set(std::int64_t i, float x) const {
    if (type == CUDA_R_32F) return void(static_cast<float*>(start)[i] = x);
    const auto bits = std::bit_cast<std::uint32_t>(x);
    static_cast<std::uint16_t*>(start)[i] = type == CUDA_R_16F ? std::bit_cast<std::uint16_t>(static_cast<half>(x))
                                            : x != x           ? 0x7fff
                                                               : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }

 private:
  __extension__ using half = _Float16;
};

}  // namespace cuda_mock
