#pragma once

#include <cstdint>

#include <quiver/core/platform.hpp>

namespace quiver::detail::inline QUIVER_ISA {

/// FNV-1a, which is the same in every program. It tells accidents apart, and is no defence against forgery.
struct digest {
  std::uint64_t value = 0xcbf29ce484222325;

  constexpr digest& add(const auto& bytes) {
    for (const auto one : bytes) value = (value ^ static_cast<unsigned char>(one)) * 0x100000001b3;
    return *this;
  }
};

}  // namespace quiver::detail::inline QUIVER_ISA
