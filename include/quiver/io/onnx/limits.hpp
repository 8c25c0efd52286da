#pragma once

#include <cstdint>

#include <quiver/core/platform.hpp>

/// What loading an ONNX model accepts. Beyond a size it fails with `limit_exceeded`, and beyond an opset `unsupported`.
namespace quiver::inline QUIVER_ISA::onnx_limits {

/// Of the default domain. A model of an earlier one loads if each of its operators is the same in this one.
inline constexpr int oldest_opset = 7;
inline constexpr int newest_opset = 29;

inline constexpr std::int64_t file_bytes = (std::int64_t{1} << 31) - 1;  ///< protobuf's own
inline constexpr std::int64_t constant_bytes = std::int64_t{32} << 30;   ///< in all, with external data
inline constexpr std::int64_t sparse_bytes = std::int64_t{1} << 30;      ///< in all, once they are dense
inline constexpr int nesting = 64;                                       ///< subgraphs and functions within each other

// These count a function again for each call.
inline constexpr std::int64_t nodes = 1'000'000;
inline constexpr std::int64_t names = 8'000'000;  ///< each definition of one, and each use
inline constexpr std::int64_t function_bytes = std::int64_t{256} << 20;

}  // namespace quiver::inline QUIVER_ISA::onnx_limits
