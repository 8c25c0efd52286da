#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

#include <quiver/runtime/datum.hpp>

namespace quiver::detail::inline QUIVER_ISA::rt {

/// 128 bits that stand for how a constant is computed.
struct recipe {
  std::array<std::uint64_t, 2> bits{};

  void add(std::uint64_t word) {
    bits = {mixed(bits[0] + word + 1, 0xbf58476d1ce4e5b9), mixed((bits[1] ^ word) + bits[0], 0x94d049bb133111eb)};
  }
  friend auto operator<=>(const recipe&, const recipe&) = default;

 private:
  static std::uint64_t mixed(std::uint64_t x, std::uint64_t odd) {
    for (int round = 0; round < 2; ++round) x = (x ^ (x >> 31U)) * odd;
    return x ^ (x >> 29U);
  }
};

/// A model's folded constants, such as packed weights. All plans of all its instances share them, whatever their
/// shapes, and one that no plan uses goes when the pool has grown by half. Any threads may use it at once.
class constant_pool {
 public:
  /// The constant, from `make()` if it is not here yet.
  result<datum> find(const recipe& key, const tensor_type& type, const auto& make) {
    const std::scoped_lock turn{guard_};
    if (const auto found = kept_.find(key); found != kept_.end() && found->second.type() == type) return found->second;
    if (bytes_ > tidy_at_) tidy();
    result<datum> made = make();
    if (made && kept_.emplace(key, *made).second) bytes_ += weight_of(*made);
    return made;
  }

  [[nodiscard]] index bytes() const {
    const std::scoped_lock turn{guard_};
    return bytes_;
  }

 private:
  static index weight_of(const datum& one) { return one.type().bytes() + cell::overhead; }

  void tidy() {
    std::erase_if(kept_, [&](const auto& entry) {
      const bool unused = datum_access::sole(entry.second);
      if (unused) bytes_ -= weight_of(entry.second);
      return unused;
    });
    tidy_at_ = bytes_ + (bytes_ / 2);
  }

  mutable std::mutex guard_;
  std::map<recipe, datum> kept_;
  index bytes_ = 0;
  index tidy_at_ = 0;
};

}  // namespace quiver::detail::inline QUIVER_ISA::rt
