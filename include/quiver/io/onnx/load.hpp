#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include <quiver/core/platform.hpp>
#include <quiver/core/result.hpp>
#include <quiver/io/onnx/limits.hpp>
#include <quiver/runtime/module.hpp>

namespace quiver::inline QUIVER_ISA {

/// Reads a model, and its external data from the folder that it is in. An input that has an initializer is a constant.
/// Any operator loads: `compile` lists those that its registry lacks, and finds any cycle. Fails with `io_failed`,
/// `invalid_file`, `unsupported`, `limit_exceeded` or `out_of_memory`, the path and the cause.
///
/// Large weights stay in the file, which stays open, until a plan needs them. It may be replaced or removed meanwhile,
/// but once it is overwritten in place, such a plan fails.
QUIVER_ONCE result<runtime::graph> load_onnx(const std::filesystem::path& path);

/// `load_onnx`, from a file's bytes, which it copies. Without a folder, it opens no file and refuses external data.
QUIVER_ONCE result<runtime::graph> parse_onnx(std::span<const std::byte> bytes,
                                              const std::filesystem::path& folder = {});

/// Reads a `.pb` file of ONNX's test data. Only `like` can say whether that has a tensor, a sequence or an optional.
QUIVER_ONCE result<runtime::datum> load_onnx_value(const std::filesystem::path& path, const runtime::port& like = {});

}  // namespace quiver::inline QUIVER_ISA
