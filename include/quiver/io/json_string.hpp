#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <fmt/format.h>

#include <quiver/core/platform.hpp>

namespace quiver::detail::inline QUIVER_ISA {

struct utf8_sequence {
  std::size_t size = 1;
  bool valid = false;
};

/// The character that starts `bytes`, whose first is not ASCII, or else as much as could have started one. The second
/// byte's limits rule out overlong forms, surrogates, and what is beyond U+10FFFF.
constexpr utf8_sequence first_sequence(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0xc2 || lead > 0xf4) return {};
  const std::size_t whole = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  int least = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  int most = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  std::size_t size = 1;
  for (const char byte : bytes.substr(1, whole - 1)) {
    if (const int code = static_cast<unsigned char>(byte); code < least || code > most) break;
    ++size;
    least = 0x80;
    most = 0xbf;
  }
  return {size, size == whole};
}

/// Any bytes as a JSON string, with its quotes. What is not UTF-8 becomes U+FFFD.
inline std::string json_string(std::string_view bytes) {
  std::string quoted = "\"";
  while (!bytes.empty()) {
    const auto code = static_cast<unsigned char>(bytes[0]);
    const auto [size, valid] = code < 0x80 ? utf8_sequence{1, true} : first_sequence(bytes);
    if (!valid || code < 0x20 || code == '"' || code == '\\') {
      quoted += fmt::format("\\u{:04x}", valid ? code : 0xfffd);
    } else {
      quoted += bytes.substr(0, size);
    }
    bytes.remove_prefix(size);
  }
  return quoted += '"';
}

}  // namespace quiver::detail::inline QUIVER_ISA
