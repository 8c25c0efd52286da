#pragma once

#include <bit>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

#include <fmt/format.h>

#include <quiver/core/error.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/core/result.hpp>

// What reading and writing files share.

namespace quiver::detail::inline QUIVER_ISA {

static_assert(std::endian::native == std::endian::little,
              "quiver: reading and writing files needs a little-endian CPU");

struct close_file {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};

using file_handle = std::unique_ptr<std::FILE, close_file>;

template <class... Arguments>
error invalid_file(fmt::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
  return make_error<Arguments...>(errc::invalid_file, pattern, arguments...);
}

/// The error of the call that has just set `errno`, or `cause`.
inline error cannot(std::string_view action, std::error_code cause = {errno, std::generic_category()}) {
  return make_error(errc::io_failed, "cannot {}: {}", action, cause.message());
}

/// Puts the path before the cause of a failure.
template <class T>
result<T> naming(const std::filesystem::path& path, result<T> outcome) {
  if (outcome) return outcome;
  return make_error(outcome.error().code(), "{}: {}", path.string(), outcome.error().cause());
}

/// Fails on what is there but is no regular file: opening a pipe would block, and a rename would replace a device.
inline result<> refuse_special(std::filesystem::file_status status) {
  if (is_directory(status)) return error{errc::io_failed, "it is a folder, not a file"};
  if (is_other(status)) return error{errc::io_failed, "it is a pipe, a socket or a device, not a regular file"};
  return {};
}

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// The number in up to 8 bytes, lowest first.
constexpr std::uint64_t from_little_endian(std::string_view bytes) {
  std::uint64_t number = 0;
  for (std::size_t i = bytes.size(); i-- > 0;) number = (number << 8U) | static_cast<unsigned char>(bytes[i]);
  return number;
}

inline std::string to_little_endian(std::uint64_t number, std::size_t width) {
  std::string bytes;
  for (; bytes.size() < width; number >>= 8U) bytes += static_cast<char>(number & 0xffU);
  return bytes;
}

}  // namespace quiver::detail::inline QUIVER_ISA
