#pragma once

#include <algorithm>
#include <utility>

#include <quiver/core/index.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/plan/plan.hpp>

namespace quiver::detail::inline QUIVER_ISA {

/// Hands out ranges of one block, each from the smallest hole that it fits.
class hole_list {
 public:
  index size = 0;  ///< of the block

  constexpr index take(index bytes) {
    int best = none;
    for (int i = 0; i < holes_.size; ++i) {
      if (holes_.data[i].bytes >= bytes && (best == none || holes_.data[i].bytes < holes_.data[best].bytes)) best = i;
    }
    if (best == none) {
      const index offset = remove_where(size, true).offset;
      size = offset + bytes;
      return offset;
    }
    const index offset = holes_.data[best].offset;
    holes_.data[best] = {offset + bytes, holes_.data[best].bytes - bytes};
    if (holes_.data[best].bytes == 0) holes_.data[best] = holes_.pop();
    return offset;
  }

  constexpr void give_back(index offset, index bytes) {
    const hole below = remove_where(offset, true);
    const hole above = remove_where(offset + bytes, false);
    holes_.push({below.offset, below.bytes + bytes + above.bytes});
  }

 private:
  struct hole {
    index offset = 0;
    index bytes = 0;
  };

  /// Takes out the hole that `ends`, or else starts, at `offset`. If there is none, returns an empty one there.
  constexpr hole remove_where(index offset, bool ends) {
    for (int i = 0; i < holes_.size; ++i) {
      const hole found = holes_.data[i];
      if (found.offset + (ends ? found.bytes : 0) != offset) continue;
      holes_.data[i] = holes_.pop();
      return found;
    }
    return {offset, 0};
  }

  table<hole> holes_;
};

/// Hands out slots for small values. A slot only ever holds one type, so that the compiler can make it a variable.
class slot_list {
 public:
  static constexpr index most_bytes = 8192;

  index size = 0;

  constexpr explicit slot_list(const plan& p) : p_(p), next_(p.buffers.size, none) {}

  /// Returns -1 when the stack has had its share.
  constexpr index take(const buffer& b) {
    id& spare = spare_like(b);
    if (spare != none) return p_.buffers.data[std::exchange(spare, next_.data[spare])].at.offset;
    if (size + (2 * b.bytes) > most_bytes) return -1;
    size = round_up(size, p_.type(b.value).alignment()) + b.bytes;
    return size - b.bytes;
  }

  constexpr void give_back(id b) { next_.data[b] = std::exchange(spare_like(p_.buffers.data[b]), b); }

 private:
  struct spares {
    const descriptor* type = nullptr;
    id first = none;
  };

  constexpr id& spare_like(const buffer& b) {
    const value_type& type = p_.values.data[b.value].type;
    if (type.kind == type_kind::numeric) return numbers_.data[static_cast<int>(type.tensor.dtype)];
    for (spares& kind : objects_) {
      if (same(kind.type, type.object)) return kind.first;
    }
    return objects_[objects_.push({type.object})].first;
  }

  const plan& p_;
  ids next_;
  ids numbers_ = ids(static_cast<int>(dtypes.size()), none);
  table<spares> objects_;
};

/// Gives each buffer its offset. Those of one lane share memory when their steps do not overlap.
class arena_planner {
 public:
  constexpr explicit arena_planner(plan& p)
      : p_(p), locals_(p), ending_(p.steps.size + 1, none), next_(p.buffers.size, none) {}

  constexpr void run() {
    int lanes = 1;
    for (const task& one : p_.tasks) lanes = std::max(lanes, one.lane + 1);
    lanes_ = table<lane>(lanes, {});
    ids parts;
    // From the end, so that a block has heard from all its parts.
    for (id current = p_.buffers.size - 1; current >= 0; --current) {
      buffer& b = p_.buffers.data[current];
      if (b.block != none) {
        parts.push(current);
        join_block(b);
      }
      if (stands_apart(b) && takes_turns(b))
        b.at.offset = holes_of(b).take(round_up(b.bytes + (b.managed ? 1 : 0), line_bytes));
    }
    int now = 0;
    for (id current = 0; current < p_.buffers.size; ++current) {  // they were made in the order of their first steps
      buffer& b = p_.buffers.data[current];
      if (b.block != none) continue;
      if (b.at.in == space::state || b.at.in == space::store) keep(b);
      if (stands_apart(b) || !takes_turns(b)) continue;
      while (now < b.first) free_after(now++);
      if (b.after > lanes_.data[b.lane].ended) free_shared(lanes_.data[b.lane], b.after);
      take_turn(b);
      list_for_freeing(current);
    }
    p_.bytes = {locals_.size, join_lanes(), round_up(p_.bytes.state, line_bytes), round_up(p_.bytes.store, line_bytes),
                setup_.size};
    for (const id part : parts)
      p_.buffers[part].at.offset = p_.buffers[p_.buffers[part].block].at.offset + p_.buffers[part].inset;
  }

 private:
  struct lane {
    hole_list holes;
    index packed = 0;  ///< the end of its latest small shared value
    index start = 0;
    id lent = none;  ///< the first of its large shared buffers that may still be in use
    int ended = -1;
  };

  static constexpr bool takes_turns(const buffer& b) { return b.at.in <= space::arena || b.at.in == space::setup; }

  /// Whether nothing else may ever have its memory: an object's flag must last, and another lane may write its part of
  /// a block at any time.
  static constexpr bool stands_apart(const buffer& b) { return b.managed || (b.shared && b.value == none); }

  /// A block is in use for as long as any part, and is shared unless they all stay in one lane.
  constexpr void join_block(const buffer& part) {
    buffer& whole = p_.buffers[part.block];
    whole.lane = p_.buffers[part.block + 1].lane;
    whole.last = std::max(whole.last, part.last);
    whole.shared = whole.shared || part.shared || part.lane != whole.lane;
  }

  constexpr hole_list& holes_of(const buffer& b) {
    return b.at.in == space::setup ? setup_ : lanes_.data[b.lane].holes;
  }

  constexpr void take_turn(buffer& b) {
    if (b.at.in == space::local) {
      b.at.offset = locals_.take(b);
      if (b.at.offset >= 0) return;
      b.at.in = space::arena;
    }
    b.at.offset = b.shared && b.small ? pack(b) : holes_of(b).take(round_up(b.bytes, line_bytes));
  }

  /// Small values that one lane sends travel several to a cache line.
  constexpr index pack(const buffer& b) {
    lane& own = lanes_[b.lane];
    index offset = round_up(own.packed, p_.type(b.value).alignment());
    if (offset + b.bytes > round_up(own.packed, line_bytes)) offset = own.holes.take(line_bytes);
    own.packed = offset + b.bytes;
    return offset;
  }

  /// Lays the lanes' memories end to end, and returns their size.
  constexpr index join_lanes() {
    index size = 0;
    for (lane& one : lanes_) one.start = std::exchange(size, size + one.holes.size);
    for (int b = 0; lanes_.size > 1 && b < p_.buffers.size; ++b) {
      if (p_.buffers.data[b].at.in == space::arena)
        p_.buffers.data[b].at.offset += lanes_.data[p_.buffers.data[b].lane].start;
    }
    return size;
  }

  constexpr void keep(buffer& b) {
    index& size = b.at.in == space::state ? p_.bytes.state : p_.bytes.store;
    b.at.offset = round_up(size, b.small ? p_.type(b.value).alignment() : line_bytes);
    size = b.at.offset + b.bytes + (b.managed ? 1 : 0);
  }

  constexpr void list_for_freeing(id current) {
    const buffer& b = p_.buffers.data[current];
    if (!b.shared) {
      next_.data[current] = std::exchange(ending_.data[b.last], current);
    } else if (!b.small) {
      next_.data[current] = std::exchange(lanes_.data[b.lane].lent, current);
    }
  }

  constexpr void free_after(int step) {
    for (id current = ending_.data[step]; current != none; current = next_.data[current]) {
      const buffer& b = p_.buffers.data[current];
      if (b.at.in == space::local) {
        locals_.give_back(current);
      } else {
        holes_of(b).give_back(b.at.offset, round_up(b.bytes, line_bytes));
      }
    }
  }

  constexpr void free_shared(lane& own, int ended) {
    own.ended = ended;
    for (id* link = &own.lent; *link != none;) {
      const buffer& b = p_.buffers.data[*link];
      if (b.last > ended) {
        link = &next_.data[*link];
      } else {
        own.holes.give_back(b.at.offset, round_up(b.bytes, line_bytes));
        *link = next_.data[*link];
      }
    }
  }

  plan& p_;
  slot_list locals_;
  table<lane> lanes_;
  hole_list setup_;
  ids ending_;  ///< for each step: one of the buffers that it is the last to use
  ids next_;    ///< for each buffer: another that ends with it, or that its lane has lent too
};

constexpr void place_buffers(plan& p) { arena_planner{p}.run(); }

}  // namespace quiver::detail::inline QUIVER_ISA
