#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include <quiver/runtime/datum.hpp>
#include <quiver/runtime/device_state.hpp>

// Datums whose elements are on a device, and the ways there and back.

namespace quiver::detail::inline QUIVER_ISA::rt {

using device_ptr = std::shared_ptr<device_state>;

/// What such a datum holds.
class device_storage {
 public:
  device_ptr home;
  device_address at;

  /// Memory from the device's own store.
  device_storage(device_ptr of, device_state::block taken, bool lasts)
      : home(std::move(of)), at{taken.memory}, taken_(taken), lasts_(lasts) {}
  /// Another library's memory, which is there for as long as `lender` is.
  device_storage(device_ptr of, device_address where, std::shared_ptr<void> lender)
      : home(std::move(of)), at(where), lender_(std::move(lender)) {}

  device_storage(device_storage&&) noexcept = default;
  device_storage(const device_storage&) = delete;
  device_storage& operator=(const device_storage&) = delete;
  device_storage& operator=(device_storage&&) = delete;
  ~device_storage() {
    if (home != nullptr) home->give_back(taken_, lasts_);
  }

 private:
  device_state::block taken_;
  bool lasts_ = false;
  std::shared_ptr<void> lender_;
};

/// Null unless it is a tensor on a device.
inline const device_storage* storage_of(const datum& one) { return datum_access::keeper_of<device_storage>(one); }

inline result<datum> device_tensor(memory_manager* memory, const tensor_type& type, device_storage storage) {
  return or_no_memory(datum_access::kept_by(memory, {type, nullptr}, std::move(storage), datum_kind::device_tensor),
                      memory, "a tensor");
}

/// Its elements are not set. See `device_state::take`.
inline result<datum> device_tensor(memory_manager* memory, const tensor_type& type, const device_ptr& home,
                                   bool lasts = false) {
  const result<device_state::block> taken = home->take(type.bytes(), lasts);
  if (!taken) return taken.error();
  return device_tensor(memory, type, {home, *taken, lasts});
}

inline result<datum> uploaded(memory_manager* memory, const tensor_view& from, const device_ptr& home,
                              bool lasts = false) {
  result<datum> made = device_tensor(memory, from.type, home, lasts);
  if (!made) return made;
  if (result<> done = home->upload(storage_of(*made)->at, from.data, from.type.bytes()); !done) return done.error();
  return made;
}

inline result<> download(void* to, const datum& from) {
  const device_storage& storage = *storage_of(from);
  return storage.home->download(to, storage.at, from.type().bytes());
}

/// Replaces a tensor that is on a device with a copy on the host, and leaves any other datum alone.
inline result<> fetch_tensor(datum& one, memory_manager* memory) {
  if (one.kind() != datum_kind::device_tensor) return {};
  datum copy = datum_access::tensor(memory, one.type());
  if (!copy.numeric()) return no_memory(memory, "a tensor");
  if (result<> done = download(datum_access::data(copy), one); !done) return done;
  one = std::move(copy);
  return {};
}

/// The same, for the tensors in a list too. Those of a list within it stay where they are.
inline result<> fetch(datum& one, memory_manager* memory) {
  if (std::ranges::count(one.items(), datum_kind::device_tensor, &datum::kind) == 0) return fetch_tensor(one, memory);
  datum copy = datum_access::holder(memory, datum_kind::list, std::ssize(one.items()));
  if (copy.kind() != datum_kind::list) return no_memory(memory, "a list");
  for (datum item : one.items()) {
    if (result<> done = fetch_tensor(item, memory); !done) return done;
    datum_access::push(copy, std::move(item));
  }
  one = std::move(copy);
  return {};
}

/// Replaces a tensor with a copy on a device, unless it is there.
inline result<> send(datum& one, memory_manager* memory, const device_ptr& to) {
  if (const device_storage* const storage = storage_of(one); storage != nullptr && storage->home == to) return {};
  if (result<> done = fetch_tensor(one, memory); !done) return done;
  result<datum> made = uploaded(memory, one.view(), to);
  if (!made) return made.error();
  one = *std::move(made);
  return {};
}

}  // namespace quiver::detail::inline QUIVER_ISA::rt
