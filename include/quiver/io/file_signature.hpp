#pragma once

#include <string_view>

#include <quiver/core/file.hpp>
#include <quiver/core/platform.hpp>

// Tells formats by their first bytes, so that an error can say what a file is, and not only what it is not.

namespace quiver::detail::inline QUIVER_ISA {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// Safetensors has no magic number: it starts with a length in 8 bytes, and then with JSON.
constexpr bool starts_like_safetensors(std::string_view start) {
  constexpr std::string_view json_starts = "{ \t\r\n";
  return start.size() > 8 && from_little_endian(start.substr(4, 4)) == 0 &&
         json_starts.find(start[8]) != std::string_view::npos;
}

/// Tells zip archives apart by the name of their first member, which is at byte 30 and whose length is at byte 26.
constexpr std::string_view describe_zip(std::string_view start) {
  const auto member = start.size() < 30 ? "" : start.substr(30, from_little_endian(start.substr(26, 2)));
  if (member.ends_with(".npy")) return "a NumPy .npz archive (unzip it, and read each array with load_npy)";
  if (member.ends_with(".pkl")) return "a PyTorch checkpoint, a zip archive of pickles (convert it to safetensors)";
  return "a zip archive";
}

/// What the file that starts so is, to follow "it is"; or nothing, if that is not known.
constexpr std::string_view describe_format(std::string_view start) {
  if (start.empty()) return "empty";
  if (starts_like_safetensors(start)) return "a safetensors file (read it with load_safetensors)";
  if (start.starts_with(npy_magic)) return "a NumPy .npy file (read it with load_npy)";
  if (start.starts_with("version https://git-lfs")) return "a Git LFS pointer (fetch the real file with git lfs pull)";
  if (start.starts_with("PK\3\4")) return describe_zip(start);
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
    return "a Python pickle, such as an old PyTorch checkpoint (convert it to safetensors)";
  }
  if (start.starts_with("GGUF")) return "a GGUF file";
  if (start.starts_with("\x89HDF")) return "an HDF5 file";
  if (start.starts_with("\x1f\x8b")) return "compressed with gzip";
  if (start.starts_with("<!") || start.starts_with("<html")) return "a web page (a download may have failed)";
  return {};
}

}  // namespace quiver::detail::inline QUIVER_ISA
