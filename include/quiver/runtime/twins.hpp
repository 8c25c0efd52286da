#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <utility>

#include <quiver/runtime/device_tensor.hpp>

// A tensor in a function's slot that both the host and a device read, as in each turn of a loop, is copied only once:
// the slot then holds a tensor on the host that keeps its twin.

namespace quiver::detail::inline QUIVER_ISA::rt {

struct twins {
  datum here;
  datum there;
};

/// A tensor's twin on a device, or else the tensor.
inline const datum& nearest_twin(const datum& one, const device_ptr& on) {
  const auto* const both = datum_access::keeper_of<twins>(one);
  return both != nullptr && storage_of(both->there)->home == on ? both->there : one;  // NOLINT(*-from-parameter)
}

inline result<> keep_both(datum& slot, twins both, memory_manager* memory) {
  const tensor_view elements = both.here.view();
  datum made = datum_access::kept_by(memory, elements, std::move(both));
  if (!made.numeric()) return no_memory(memory, "a tensor");
  slot = std::move(made);
  return {};
}

/// Gives a tensor that is on a device a twin on the host.
inline result<> add_host_twin(datum& slot, memory_manager* memory) {
  twins both{slot, slot};
  if (result<> done = fetch_tensor(both.here, memory); !done) return done;
  return keep_both(slot, std::move(both), memory);
}

/// Gives a tensor that is on the host, and has none, a twin on a device.
inline result<> add_device_twin(datum& slot, memory_manager* memory, const device_ptr& on) {
  if (slot.kind() != datum_kind::tensor || datum_access::keeper_of<twins>(slot) != nullptr) return {};
  twins both{slot, slot};
  if (result<> done = send(both.there, memory, on); !done) return done;
  if (result<> owned = stop_borrowing(both.here, memory); !owned) return owned;
  return keep_both(slot, std::move(both), memory);
}

/// Whether a tensor on a device could be read, and has these elements.
QUIVER_NOINLINE inline bool has_elements(const datum& there, const datum& here) {
  const device_storage& storage = *storage_of(there);
  std::array<std::byte, 512> piece{};
  for (index done = 0, whole = here.type().bytes(); done < whole; done += std::ssize(piece)) {
    const index bytes = std::min(whole - done, std::ssize(piece));
    if (!storage.home->download(piece.data(), {storage.at.block, storage.at.offset + done}, bytes) ||
        std::memcmp(piece.data(), static_cast<const std::byte*>(here.data()) + done, static_cast<std::size_t>(bytes)) !=
            0)
      return false;
  }
  return true;
}

}  // namespace quiver::detail::inline QUIVER_ISA::rt
