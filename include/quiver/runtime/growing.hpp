#pragma once

#include <atomic>
#include <cstddef>
#include <new>
#include <utility>

#include <quiver/runtime/datum.hpp>

// A tensor that each run makes longer, such as a key-value cache, grows in place. The shorter tensor and the longer
// share their memory, and neither's elements ever change.

namespace quiver::detail::inline QUIVER_ISA::rt {

/// Below this many bytes, a copy is as fast.
inline constexpr index least_growing_bytes = 1024;

/// Memory with room to spare. Its first line says how many of the bytes after that line are taken.
struct growing_room {
  datum block;

  [[nodiscard]] std::byte* start() const { return static_cast<std::byte*>(datum_access::cell_of(block).data); }
  [[nodiscard]] std::atomic<index>& taken() const {
    return *std::launder(reinterpret_cast<std::atomic<index>*>(start()));
  }
  [[nodiscard]] index capacity() const { return block.type().bytes() - line_bytes; }
};

/// A tensor that is to start with the elements of `shorter`. Either it has the same address, or none of it is set yet.
/// Only the first to extend a tensor gets its room. It is absent if there is no memory.
inline datum extended(memory_manager* memory, const datum& shorter, const tensor_type& type) {
  const auto* const room = datum_access::keeper_of<growing_room>(shorter);
  index before = shorter.type().bytes();
  if (room != nullptr && type.bytes() <= room->capacity() &&
      room->taken().compare_exchange_strong(before, type.bytes()))
    return datum_access::kept_by(memory, {type, shorter.data()}, *room);

  growing_room larger{datum_access::tensor(memory, {dtype::uint8, {line_bytes + type.bytes() + (type.bytes() / 2)}})};
  if (!larger.block.numeric()) return datum_access::tensor(memory, type);
  std::byte* const start = larger.start();
  ::new (start) std::atomic<index>{type.bytes()};
  return datum_access::kept_by(memory, {type, start + line_bytes}, std::move(larger));
}

}  // namespace quiver::detail::inline QUIVER_ISA::rt
