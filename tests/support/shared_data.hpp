#pragma once

#include <cstdio>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace support {

/// The path of a file that is not ours to commit. If it is missing, this tells CTest that the case is skipped, and the
/// case must return at once.
inline std::optional<std::string> shared_data(std::string_view name, std::string_view folder = QUIVER_SHARED_DATA) {
  std::string path = (std::filesystem::path{folder} / name).string();
  if (std::filesystem::exists(path)) return path;
  std::puts(("SKIPPED: there is no " + path).c_str());
  return std::nullopt;
}

}  // namespace support
