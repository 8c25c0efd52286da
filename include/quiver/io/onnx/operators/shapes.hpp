#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include <quiver/io/onnx/operators/tensors.hpp>

// The operators that read a shape, or give the same elements another.

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

inline void shape_as_tensor(expansion& e) {
  const shape extents = e.type(0).shape;
  const auto place = [&](index axis) {
    return std::clamp<index>(axis < 0 ? axis + extents.rank : axis, 0, extents.rank);
  };
  const index first = place(integer(e, "start"));
  const index end = std::max(first, place(integer(e, "end", extents.rank)));
  e.give(constant(e.b, integers(extents.begin() + first, extents.begin() + end)));
}

inline void reshape(expansion& e) {
  const shape from = e.type(0).shape;
  integers wanted = integers_in(e, 1);
  for (int axis = 0; index & extent : wanted) {
    if (extent == 0 && !flag(e, "allowzero") &&
        require(e.b, axis < from.rank, "a 0 copies an extent that is not there"))
      extent = from[axis];
    ++axis;
  }
  if (const auto open = std::ranges::find(wanted, -1); open != wanted.end()) {
    *open = 1;
    require(e.b, std::ranges::find(wanted, -1) == wanted.end(), "only one extent can be -1");
    const index others = shape_from(e.b, wanted).size();
    if (!require(e.b, others > 0, "beside an extent of 0, -1 could be anything")) return;
    *open = std::max<index>(from.size() / others, from.size() > 0 ? 1 : 0);
  }
  e.give(reshaped(input(e, 0), shape_from(e.b, wanted)));
}

/// A matrix whose columns are the axes from `axis` on.
inline term as_matrix(term x, int axis) {
  return reshaped(x, {count_in(shape_of(x), 0, axis), count_in(shape_of(x), axis)});
}

inline void flatten(expansion& e) {
  const int rank = e.type(0).shape.rank;
  e.give(as_matrix(input(e, 0), integer(e, "axis", 1) == rank ? rank : axis_attribute(e, 1)));
}

inline void squeeze(expansion& e) {
  const shape from = e.type(0).shape;
  const shape named = axes_among(e.b, listed(e, "axes", 1, 13), from.rank);
  shape rest;
  for (int axis = 0; axis < from.rank; ++axis) {
    const bool goes = named.rank == 0 ? from[axis] == 1 : contains(named, axis);
    if (goes && from[axis] != 1) refuse(e.b, "axis ", axis, " has an extent other than 1");
    if (!goes) rest.push_back(from[axis]);
  }
  e.give(reshaped(input(e, 0), rest));
}

inline void unsqueeze(expansion& e) {
  const shape from = e.type(0).shape;
  const integers given = listed(e, "axes", 1, 13);
  require(e.b, e.has(1) || has_attribute(e, "axes"), "the axes are missing");
  if (!require(e.b, from.rank + std::ssize(given) <= max_rank, "a tensor can have at most 8 axes")) return;
  const int rank = from.rank + static_cast<int>(given.size());
  const shape named = axes_among(e.b, given, rank);
  shape wider;
  for (int axis = 0, old = 0; axis < rank; ++axis) wider.push_back(contains(named, axis) ? 1 : from[old++]);
  e.give(reshaped(input(e, 0), wider));
}

inline void transpose(expansion& e) {
  e.give(transposed(input(e, 0), axes_among(e.b, e.attributes.get<integers>("perm"), e.type(0).shape.rank)));
}

inline void expand(expansion& e) {
  shape extents = shape_from(e.b, integers_in(e, 1));
  if (require(e.b, ops::broadcast_into(extents, e.type(0).shape), "the shapes do not broadcast"))
    e.give(expanded(input(e, 0), extents));
}

inline void tile(expansion& e) {
  term x = input(e, 0);
  const shape repeats = shape_from(e.b, integers_in(e, 1));
  require(e.b, repeats.rank == rank_of(x), "needs one count for each axis");
  for (int axis = 0; axis < repeats.rank && !e.b.g.failed(); ++axis) {
    const shape from = shape_of(x);
    const index outer = count_in(from, 0, axis);
    const index inner = count_in(from, axis);
    if (repeats[axis] == 1) continue;
    x.value = reshaped(expanded(reshaped(x, {outer, 1, inner}), {outer, repeats[axis], inner}),
                       spliced(e.b, from, axis, axis + 1, {times(from[axis], repeats[axis])}));
  }
  e.give(x);
}

/// The block size of `DepthToSpace` or its inverse, or 0 after a refusal.
inline index block_size(const expansion& e) {
  const index size = integer(e, "blocksize");
  return require_rank(e, 0, 4, 4) && require(e.b, size > 0 && size < (1 << 16), "the block size is out of range") ? size
                                                                                                                  : 0;
}

inline void depth_to_space(expansion& e) {
  const index n = block_size(e);
  const shape from = e.type(0).shape;
  if (n == 0 || !require(e.b, from[1] % (n * n) == 0, "the blocks do not divide the channels")) return;
  const index depth = from[1] / (n * n);
  const term blocks = choice(e, "mode", {"DCR", "CRD"}) == 0
                          ? transposed(regrouped(input(e, 0), 1, 2, {n, n, depth}), {0, 3, 4, 1, 5, 2})
                          : transposed(regrouped(input(e, 0), 1, 2, {depth, n, n}), {0, 1, 4, 2, 5, 3});
  e.give(reshaped(blocks, {from[0], depth, from[2] * n, from[3] * n}));
}

inline void space_to_depth(expansion& e) {
  const index n = block_size(e);
  const shape from = e.type(0).shape;
  if (n == 0 || !require(e.b, from[2] % n == 0 && from[3] % n == 0, "the blocks do not divide the image")) return;
  const term blocks = regrouped(input(e, 0), 2, 4, {from[2] / n, n, from[3] / n, n});
  const shape order = choice(e, "mode", {"DCR", "CRD"}) == 0 ? shape{0, 3, 5, 1, 2, 4} : shape{0, 1, 3, 5, 2, 4};
  e.give(regrouped(transposed(blocks, order), 1, 4, {times(from[1], n * n)}));
}

inline constexpr auto shape_operators = std::to_array<entry>({
    {"DepthToSpace", {"t", depth_to_space, "blocksize:i! mode:s"}},
    {"Expand", {"tv", expand}},
    {"Flatten", {"t", flatten, "axis:i"}},
    {"Identity", {"n", [](expansion& e) { e.give(e[0]); }}},
    {"Reshape", {"tv", reshape, "allowzero:i"}},
    {"Shape", {"t", shape_as_tensor, "start:i end:i"}},
    {"Size", {"t", [](expansion& e) { e.give(e.b.scalar(e.type(0).shape.size())); }}},
    {"SpaceToDepth", {"t", space_to_depth, "blocksize:i! mode:s"}},
    {"Squeeze", {"tV", squeeze, "axes:I"}},
    {"Tile", {"tv", tile}},
    {"Transpose", {"t", transpose, "perm:I"}},
    {"Unsqueeze", {"tV", unsqueeze, "axes:I"}},
});

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
