#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <quiver/exec/event.hpp>

/// An observer of runs on a device, which notes the nodes that the CPU runs instead.
class fallbacks {
 public:
  void before(const quiver::event& firing) noexcept {
    // The actors by which the host drives a device.
    constexpr std::array<std::string_view, 7> errands{"opencl", "cuda", "send", "upload", "fetch", "download", "check"};
    if (std::ranges::count(errands, firing.name) > 0) return;
    const std::scoped_lock turn{guard_};
    names_.emplace(firing.name);
  }

  /// Names the first few, and is empty if there are none.
  [[nodiscard]] std::string summary() const {
    constexpr std::size_t most = 6;
    if (names_.empty()) return {};
    const std::vector all(names_.begin(), names_.end());
    return fmt::format("the cpu ran {}{}", fmt::join(std::span{all}.first(std::min(all.size(), most)), ", "),
                       all.size() > most ? fmt::format(" and {} more", all.size() - most) : "");
  }

 private:
  std::mutex guard_;
  std::set<std::string> names_;
};
