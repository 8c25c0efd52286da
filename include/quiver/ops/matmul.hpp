#pragma once

#include <utility>

#include <quiver/core/platform.hpp>
#include <quiver/ir/builder.hpp>
#include <quiver/kernels/matmul.hpp>
#include <quiver/kernels/pack.hpp>
#include <quiver/ops/epilogue.hpp>
#include <quiver/ops/loops.hpp>
#include <quiver/ops/movement.hpp>
#include <quiver/ops/primitive.hpp>
#include <quiver/ops/term.hpp>

// A product is two nodes. The first packs the right-hand matrices, and is folded where they are weights.

namespace quiver::detail::inline QUIVER_ISA::ops {

/// The first `count` axes.
constexpr shape leading(const shape& extents, int count) {
  shape first;
  for (int axis = 0; axis < count; ++axis) first.push_back(extents[axis]);
  return first;
}

/// `x` [..., rows, depth] times `w` [..., depth, columns], or times the transpose of `w` [..., columns, depth].
constexpr id product(graph_builder& b, id x, id w, bool transposed) {
  const tensor_type left = b.type(x);
  const shape right = b.type(w).shape;
  const index depth = right[right.rank - (transposed ? 1 : 2)];
  const index columns = right[right.rank - (transposed ? 2 : 1)];
  const int last = left.shape.rank - 1;
  if (!require_same_dtype(b, x, w)) return nothing;
  if (left.dtype == dtype::boolean) return b.refuse("is not defined on bool; use qv::cast");
  if (depth < 0 || columns < 0 || left.shape[last] < 0) return b.refuse("only rows and batches can be bounded");
  if (left.shape[last] != depth) {
    return b.refuse(message_text{} << "the inner extents differ: " << left.shape[last] << " and " << depth);
  }

  // With nothing to sum, it is element-wise, and fuses with what is around it.
  if (depth == 1 && right.rank == 2) return term{b, x} * term{b, with_shape(b, w, {columns})};

  // With one right-hand matrix, all the batches are just more rows.
  const bool batched = right.rank > 2;
  tensor_type type{left.dtype, leading(left.shape, batched ? last - 1 : last)};
  tensor_type packed{left.dtype, leading(right, right.rank - 2)};
  if (!broadcast_into(type.shape, packed.shape)) return b.refuse("the batches do not broadcast");
  if (batched && left.shape[last - 1] < 0) return b.refuse("a bounded axis must stay first and whole");
  const index most_rows = batched ? left.shape[last - 1] : type.shape.size();
  if (batched) type.shape.push_back(most_rows);
  type.shape.push_back(columns);

  packed.shape.push_back(kernels::packed_size(depth, columns, size_of(left.dtype)));
  const id panels =
      b.add(opcode::pack, {w}, packed, {most_rows, depth, columns, transposed ? 1 : 0}, {.cost = right.size()});
  return b.add(opcode::matmul, {x, panels}, type, {most_rows, depth, columns},
               {.takes_epilogue = !batched && is_floating(left.dtype), .cost = times(2 * depth, type.shape.size())});
}

/// `x` without an axis of 1, counted from the end.
constexpr id squeeze(graph_builder& b, id x, int from_end) {
  const shape extents = b.type(x).shape;
  shape rest;
  for (int axis = 0; axis < extents.rank; ++axis) {
    if (axis != extents.rank - from_end) rest.push_back(extents[axis]);
  }
  return with_shape(b, x, rest);
}

/// NumPy's `matmul`.
constexpr id matmul(graph_builder& b, id x, id w) {
  const shape left = b.type(x).shape;
  const shape right = b.type(w).shape;
  if (left.rank == 0 || right.rank == 0) return b.refuse("takes no scalars; use *");
  if (right.rank == 1) return squeeze(b, product(b, x, with_shape(b, w, {right[0], 1}), false), 1);
  if (left.rank == 1 && right.rank > 2) return squeeze(b, product(b, with_shape(b, x, {1, left[0]}), w, false), 2);
  return product(b, x, w, false);
}

/// `x` [..., in] times the transpose of `w` [out, in].
constexpr id linear(graph_builder& b, id x, id w) {
  if (b.type(x).shape.rank == 0 || b.type(w).shape.rank != 2) return b.refuse("needs [..., in] and weights [out, in]");
  return product(b, x, w, true);
}

/// Adds one number to each element of the last axis.
constexpr id add_bias(graph_builder& b, id x, id bias) {
  const shape extents = b.type(x).shape;
  if (b.g.failed()) return nothing;
  if (b.type(bias).shape != shape{extents[extents.rank - 1]}) {
    return b.refuse(message_text{} << "the bias must be [" << extents[extents.rank - 1] << ']');
  }
  return term{b, x} + term{b, bias};
}

constexpr id biased_linear(graph_builder& b, id x, id w, id bias) { return add_bias(b, linear(b, x, w), bias); }

template <index MostRows, index Depth, index Columns, bool Transposed, index Matrices>
struct pack_kernel {
  template <class T>
  QUIVER_INLINE static void run(T* packed, auto length, const T* w) {
    constexpr kernels::packing layout = kernels::packing_for<T>(MostRows, Depth, Columns);
    for (index i = 0; i < extent<Matrices>(length); ++i) {
      kernels::pack(layout, w + (i * Depth * Columns), Depth, Columns, Transposed ? 1 : Columns, Transposed ? Depth : 1,
                    packed + (i * kernels::packed_size(Depth, Columns, sizeof(T))));
    }
  }
};

/// A few rows make too few tiles to share among threads, and each would read all the weights for them.
constexpr bool splits_by_columns(index rows, index columns) { return rows > 0 && rows <= 32 && columns >= 16 * rows; }

template <index MostRows, index Rows, index Depth, index Columns, class Epilogue>
struct matmul_kernel {
  static constexpr bool by_columns = splits_by_columns(Rows, Columns);

  template <class T>
  static constexpr kernels::packing layout = kernels::packing_for<T>(MostRows, Depth, Columns);

  static constexpr index units = by_columns ? Columns : Rows;
  template <class T>
  static constexpr index grain = by_columns ? layout<T>.width : layout<T>.height;

  template <class T>
  QUIVER_KERNEL static void run(T* y, auto work, const T* x, const T* packed, const auto*... extra) {
    const void* const operands[]{nullptr, extra...};  // NOLINT(*-avoid-c-arrays)
    if constexpr (by_columns) {
      kernels::matmul_part<T, layout<T>>(x, packed, y, fixed<Depth>{}, fixed<Columns>{}, reading<Epilogue>(operands),
                                         all_of(fixed<Rows>{}), work);
    } else {
      kernels::matmul<T, layout<T>>(x, packed, y, MostRows, fixed<Depth>{}, fixed<Columns>{},
                                    reading<Epilogue>(operands), work);
    }
  }
};

/// `Batches` counts in whole matrices.
template <index Rows, index Depth, index Columns, kernels::loop_nest Batches>
struct batched_matmul_kernel {
  static constexpr index units = Batches.extents[0];
  template <class T>
  static constexpr index grain = 1;

  template <class T>
  static void run(T* y, auto work, const T* x, const T* packed) {
    using each = matmul_kernel<Rows, Rows, Depth, Columns, kernels::no_epilogue>;
    const auto one = [&](index batch, index left, index right) {
      each::run(y + (batch * Rows * Columns), all_of(fixed<each::units>{}), x + (left * Rows * Depth),
                packed + (right * kernels::packed_size(Depth, Columns, sizeof(T))));
    };
    kernels::iterate<kernels::rank_of<decltype(Batches)>>(Batches, work, std::make_index_sequence<2>{}, one, 0, index{},
                                                          index{});
  }
};

constexpr loops loops_of_batches(const graph& g, const node& n) {
  const auto batches = [](const shape& extents, int own) { return leading(extents, extents.rank - own); };
  const shape space = batches(g.output_type(n).shape, 2);
  return {space,
          {broadcast_strides(batches(g.input_type(n, 0).shape, 2), space.rank),
           broadcast_strides(batches(g.input_type(n, 1).shape, 1), space.rank)}};
}

template <>
struct primitive<opcode::pack> {
  template <class Site>
  static auto kernel()
      -> pack_kernel<Site::attribute(0), Site::attribute(1), Site::attribute(2), Site::attribute(3) != 0,
                     count_of(Site::output.shape, 0, Site::output.shape.rank - 1)>;
};

template <>
struct primitive<opcode::matmul> {
  template <class Site>
  static auto kernel() {
    constexpr index most_rows = Site::attribute(0);
    if constexpr (Site::input(1).shape.rank == 1) {
      constexpr index rows = count_of(Site::output.shape, 0, Site::output.shape.rank - 1);
      return matmul_kernel<most_rows, rows, Site::attribute(1), Site::attribute(2), epilogue_of<Site, 2>>{};
    } else {
      constexpr int rank = loops_of_batches(Site::g, Site::n).extents.rank;
      constexpr auto batches = loops_of_batches(Site::g, Site::n).template nest<rank, 2>();
      return batched_matmul_kernel<most_rows, Site::attribute(1), Site::attribute(2), batches>{};
    }
  }
};

}  // namespace quiver::detail::inline QUIVER_ISA::ops
