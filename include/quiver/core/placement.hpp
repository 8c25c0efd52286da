#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace quiver {

/// A kind of hardware.
enum class device : std::uint8_t {
  unspecified,  ///< as the wider setting says
  cpu,
  opencl,
  cuda,
  automatic,  ///< wherever the cost model expects the run to end soonest
};

/// How a node may store its `float32` weights and results. Sums are always taken in fp32.
enum class precision : std::uint8_t {
  unspecified,  ///< as the wider setting says
  fp32,
  fp16,
  bf16,
};

constexpr std::string_view name_of(device kind) {
  return std::array{"unspecified", "cpu", "opencl", "cuda", "auto"}[static_cast<std::size_t>(kind)];
}

constexpr std::string_view name_of(precision kind) {
  return std::array{"unspecified", "fp32", "fp16", "bf16"}[static_cast<std::size_t>(kind)];
}

/// Where and how nodes are asked to run.
struct placement {
  quiver::device device = device::unspecified;
  quiver::precision precision = precision::unspecified;

  /// With what it leaves open taken from `wider`.
  [[nodiscard]] constexpr placement within(placement wider) const {
    return {device == device::unspecified ? wider.device : device,
            precision == precision::unspecified ? wider.precision : precision};
  }

  friend constexpr bool operator==(const placement&, const placement&) = default;
};

}  // namespace quiver
