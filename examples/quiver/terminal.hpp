#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include <fmt/format.h>
#include <unistd.h>

/// A model's names may hold anything, so control characters become escapes.
inline std::string one_line(std::string_view text) {
  std::string line;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    line += code < 0x20 || code == 0x7f ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return line;
}

/// A line on standard error that says how far the work is, if that is a terminal. It leaves nothing behind.
class progress {
 public:
  explicit progress(std::string_view state) { show(state); }
  progress(const progress&) = delete;
  progress(progress&&) = delete;
  progress& operator=(const progress&) = delete;
  progress& operator=(progress&&) = delete;
  ~progress() { erase(); }

  void show(std::string_view state) const {
    constexpr std::size_t width = 72;  // a line that wraps could not be erased
    erase();
    if (visible_) static_cast<void>(std::fputs(one_line(state).substr(0, width).c_str(), stderr));
  }

  void erase() const {
    if (visible_) static_cast<void>(std::fputs("\r\x1b[K", stderr));
  }

 private:
  bool visible_ = isatty(STDERR_FILENO) != 0;
};
