#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

#include <quiver/runtime/datum.hpp>

namespace quiver::detail::inline QUIVER_ISA::rt {

/// A constant whose elements are read only when a plan needs them. Most weights are then in memory once, packed.
class postponed {
 public:
  using reader = std::function<result<>(std::span<std::byte>)>;

  /// A tensor with no data, which `fetch` completes. It is absent if there is no memory.
  static datum constant(const tensor_type& type, reader read) {
    return datum_access::kept_by(nullptr, {type, nullptr}, postponed{std::move(read)});
  }

  /// Any constant, with its elements. Any threads may call it at once.
  static result<datum> fetch(const datum& one) {
    const auto* const own = datum_access::keeper_of<postponed>(one);
    return own == nullptr ? one : own->state_->fetch(one.type());
  }

 private:
  struct state {
    /// One that new plans keep coming back to, such as a table that they slice, stays.
    static constexpr int most_readings = 4;

    reader read;
    std::mutex guard{};
    int readings = 0;
    datum kept{};

    result<datum> fetch(const tensor_type& type) {
      const std::scoped_lock turn{guard};
      if (kept.numeric()) return kept;
      datum made = datum_access::tensor(nullptr, type);
      if (!made.numeric()) return no_memory(nullptr, "a constant");
      const result<> done =
          read({static_cast<std::byte*>(datum_access::data(made)), static_cast<std::size_t>(type.bytes())});
      if (!done) return done.error();
      if (++readings == most_readings) kept = made;
      return made;
    }
  };

  explicit postponed(reader read) : state_(std::make_shared<state>()) { state_->read = std::move(read); }

  std::shared_ptr<state> state_;
};

}  // namespace quiver::detail::inline QUIVER_ISA::rt
