#pragma once

#include <cstddef>
#include <cstring>
#include <utility>
#include <vector>

#include <quiver/kernels/copy.hpp>
#include <quiver/kernels/gather.hpp>
#include <quiver/ops/copies.hpp>
#include <quiver/ops/gather.hpp>
#include <quiver/runtime/kernel_sets.hpp>

// `Bits` is the unsigned integer as wide as an element, so types of one size share their code.

namespace quiver::detail::inline QUIVER_ISA::rt {

/// One of a movement's boxes: a plane that the kernel copies, at each place of the loops around it.
struct plane_copy {
  std::size_t source = 0;  ///< which operand
  index from = 0;
  index to = 0;
  kernels::loop_nest<2, 2> plane{{1, 1}, {}};
  shape extents;
  shape from_strides;
  shape to_strides;

  plane_copy(const ops::box& one, const ops::loops& walk)
      : source(static_cast<std::size_t>(one.source + 1)), from(one.from), to(one.to) {
    const int last = walk.extents.rank - 1;
    int rows = last - 1;  // or, so that a transposition goes by tiles, the axis along which the source is dense
    for (int axis = 0; axis < last; ++axis) rows = walk.strides[0][axis] == 1 ? axis : rows;
    for (int axis = 0; axis <= last; ++axis) {
      if (axis == last || axis == rows) {
        const int inner = axis == last ? 1 : 0;
        plane.extents[inner] = walk.extents[axis];
        for (int k = 0; k < 2; ++k) plane.strides[k][inner] = walk.strides[k][axis];
      } else {
        extents.push_back(walk.extents[axis]);
        from_strides.push_back(walk.strides[0][axis]);
        to_strides.push_back(walk.strides[1][axis]);
      }
    }
    if (plane.extents[1] < 4 && plane.extents[0] > 16) {  // such as an image's colours, which are too few for a loop
      std::swap(plane.extents[0], plane.extents[1]);
      for (auto& strides : plane.strides) std::swap(strides[0], strides[1]);
    }
  }

  template <class Bits>
  void run(const Bits* x, Bits* y, int axis = 0) const {
    if (axis == extents.rank) return copy_plane(x, y);
    for (index i = 0; i < extents[axis]; ++i) run(x + (i * from_strides[axis]), y + (i * to_strides[axis]), axis + 1);
  }

 private:
  template <class Bits>
  QUIVER_KERNEL void copy_plane(const Bits* x, Bits* y) const {
    const kernels::loop_nest<2, 2> nest = plane;
    kernels::copy(x, y, nest, all_of(nest.extents[0]));
  }
};

template <class Bits>
result<actor_ptr> link_movement(const kernel_site& at) {
  std::vector<plane_copy> copies;
  for (const ops::box& one : ops::boxes_of(at.g, at.n)) {
    if (one.extents.size() > 0) copies.emplace_back(one, ops::loops_of_box(at.g, at.n, one));
  }
  return make_actor([copies = std::move(copies)](const actor& self, activation& now) {
    for (const plane_copy& one : copies) {
      const Bits* const from = self.at<Bits>(now, one.source) + one.from;
      Bits* const to = self.at<Bits>(now, 0) + one.to;
      if (from != to) one.run(from, to);  // a tensor that grows in place has its start already
    }
  });
}

template <class Bits>
result<actor_ptr> link_gather(const kernel_site& at) {
  return visit_element(at.input(1).dtype, [&]<class Index>(Index) -> actor_ptr {
    if constexpr (is_integer(dtype_of<Index>)) {
      return make_actor([outer = at.attribute(0), extent = at.attribute(1), inner = at.attribute(2),
                         count = at.attribute(3)](const actor& self, activation& now) {
        index bad = 0;
        return kernels::gather(self.at<Bits>(now, 1), self.at<Index>(now, 2), self.at<Bits>(now, 0), outer, extent,
                               inner, count, bad) ||
               now.fail(ops::outside_axis(bad, extent));
      });
    }
    return nullptr;
  });
}

inline result<actor_ptr> link_get_row(const kernel_site& at) {
  return make_actor([row = at.output().bytes()](const actor& self, activation& now) {
    std::memcpy(self.at(now, 0), self.at(now, 1) + (*self.at<index>(now, 2) * row), static_cast<std::size_t>(row));
  });
}

inline result<actor_ptr> link_set_row(const kernel_site& at) {
  return make_actor([whole = at.output().bytes(), row = at.input(2).bytes()](const actor& self, activation& now) {
    std::byte* const y = self.at(now, 0);
    if (y != self.at(now, 1)) std::memcpy(y, self.at(now, 1), static_cast<std::size_t>(whole));
    std::memcpy(y + (*self.at<index>(now, 2) * row), self.at(now, 3), static_cast<std::size_t>(row));
  });
}

template <class Bits>
void add_movements(runtime::registry& to, dtype type) {
  using enum opcode;
  for (const opcode op : {broadcast, transpose, slice, concat, pad}) add_primitive(to, op, type, link_movement<Bits>);
  add_primitive(to, gather, type, link_gather<Bits>);
  add_primitive(to, get_row, type, link_get_row);
  add_primitive(to, set_row, type, link_set_row);
}

}  // namespace quiver::detail::inline QUIVER_ISA::rt

template <quiver::element T>
void quiver::runtime::add_movement_kernels(registry& to) {
  detail::rt::add_movements<detail::simd::unsigned_of<T>>(to, dtype_of<T>);
  if constexpr (dtype_of<T> == dtype::uint16) {
    for (const dtype type : {dtype::float16, dtype::bfloat16}) detail::rt::add_movements<T>(to, type);
  }
}
