#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include <quiver/kernels/any_product.hpp>
#include <quiver/ops/conv.hpp>
#include <quiver/ops/epilogue.hpp>
#include <quiver/ops/matmul.hpp>
#include <quiver/runtime/interpreter.hpp>
#include <quiver/runtime/kernel_sets.hpp>

namespace quiver::detail::inline QUIVER_ISA::rt {

/// A node's epilogue in two parts: what a `simple_epilogue` does in registers, and the rest, which is interpreted over
/// the rows that have just been written.
struct split_epilogue {
  std::size_t addend = 0;  ///< which of the actor's operands, or 0
  index addend_stride = 0;
  bool relu = false;
  std::optional<interpreter> rest;

  /// The actor's operands before the epilogue's: the output and two inputs, less one for the sums.
  static constexpr std::size_t skipped = 2;

  static result<split_epilogue> of(const kernel_site& at) {
    split_epilogue made;
    table<instruction> program = at.g.instructions[at.n.program];
    if (program.size == 0) return made;
    const shape& space = at.output().shape;
    const auto is_sums = [](const instruction& step) { return step.op == scalar_op::operand && step.a == 0; };
    const auto sums = static_cast<int>(std::ranges::find_if(program, is_sums) - program.begin());
    int next = only_reader(program, sums);
    if (next != none && program[next].op == scalar_op::add &&
        made.adds(at, program[program[next].a + program[next].b - sums])) {
      program[next] = program[sums];
      next = only_reader(program, next);
    }
    if (next != none && program[next].op == scalar_op::relu) {
      made.relu = true;
      program[next] = program[sums];
    }
    if (is_sums(program.back())) return made;

    table<shape> strides{ops::broadcast_strides(space, space.rank)};
    for (int k = skipped; k < at.n.inputs.count; ++k)
      strides.push(ops::broadcast_strides(at.input(k).shape, space.rank));
    result<interpreter> compiled = interpreter::of(program, {space, strides}, at.kernels);
    if (!compiled) return compiled.error();
    made.rest = *std::move(compiled);
    return made;
  }

 private:
  static int only_reader(const table<instruction>& program, int position) {
    int found = none;
    for (int i = position + 1; i < program.size; ++i) {
      const instruction& step = program[i];
      const std::array arguments{step.a, step.b, step.c};
      const auto uses = std::count(arguments.begin(), arguments.begin() + arity(step.op), position);
      if (uses > 1 || (uses == 1 && found != none)) return none;
      if (uses == 1) found = i;
    }
    return found;
  }

  bool adds(const kernel_site& at, const instruction& other) {
    if (other.op != scalar_op::operand) return false;
    const shape& space = at.output().shape;
    const auto layout = ops::layout_of(at.input(other.a + 1).shape, space);
    if (layout != ops::operand_layout::per_column && layout != ops::operand_layout::full) return false;
    addend = skipped + other.a;
    addend_stride = layout == ops::operand_layout::full ? space[space.rank - 1] : 0;
    return true;
  }
};

/// A product or a convolution: for each group, rows of the input times a packed matrix.
template <class T>
struct product {
  kernels::multiplier<T> multiply = nullptr;
  kernels::row_grid grid;
  std::vector<index> offsets{0};  ///< of a row's runs
  index run = 0;
  index rows = 0;
  kernels::packing tile{.height = 1, .width = 0};  ///< with no width, the columns cannot be shared out
  index columns = 0;                               ///< of one group
  index groups = 1;
  index group_channels = 0;
  index group_size = 0;
  index cost = 0;
  split_epilogue after{};

  void use_layout(index most_rows, index depth) {
    const std::size_t layout = kernels::layout_for<T>(most_rows, depth, columns);
    multiply = kernels::multiplier_for<T>(layout);
    tile = kernels::any_layouts<T>[layout];
  }

  void multiply_part(const T* x, const T* packed, T* y, const T* addend, work_range<> work, work_range<> across) const {
    const kernels::simple_epilogue<T> epilogue{addend, after.addend_stride, after.relu};
    for (index k = 0; k < groups; ++k) {
      multiply({x + (k * group_channels), {offsets.data(), std::ssize(offsets), run}, grid}, packed + (k * group_size),
               columns, {y, groups * columns, epilogue, k * columns}, work, across);
    }
  }

  /// Threads share the rows, or the columns if there are too few rows.
  void operator()(const actor& self, activation& now) const {
    const auto part = [&](work_range<> work, work_range<> across) {
      const T* const addend = after.addend == 0 ? nullptr : self.at<T>(now, after.addend);
      multiply_part(self.at<T>(now, 1), self.at<T>(now, 2), self.at<T>(now, 0), addend, work, across);
      if (after.rest) finish(*after.rest, self, now, work, across);
    };
    if (now.workers != nullptr && groups == 1 && tile.width > 0 && ops::splits_by_columns(rows, columns)) {
      now.share(columns, tile.width, cost, [&](work_range<> across) { part({0, rows}, across); });
    } else {
      now.share(rows, tile.height, cost, [&](work_range<> work) { part(work, {0, columns}); });
    }
  }

  QUIVER_NOINLINE void finish(const interpreter& rest, const actor& self, const activation& now, work_range<> work,
                              work_range<> across) const {
    const auto operand = [&](int k) {
      return self.at(now, k == 0 ? 0 : split_epilogue::skipped + static_cast<std::size_t>(k));
    };
    const index stride = groups * columns;
    if (across.end - across.begin == columns)
      return rest.run(self.at(now, 0), operand, {work.begin * stride, work.end * stride});
    for (index row = work.begin; row < work.end; ++row)
      rest.run(self.at(now, 0), operand, {(row * stride) + across.begin, (row * stride) + across.end});
  }
};

template <class T>
result<actor_ptr> with_epilogue(product<T> made, const kernel_site& at) {
  result<split_epilogue> after = split_epilogue::of(at);
  if (!after) return after.error();
  made.after = *std::move(after);
  made.cost = at.n.traits.cost;
  return make_actor(std::move(made));
}

/// An actor that calls `one(x, packed, y, rows)` for each matrix of a batch, or with one right-hand matrix just once.
template <class T>
actor_ptr for_each_batch(const kernel_site& at, auto one) {
  const index depth = at.attribute(1);
  const index columns = at.attribute(2);
  const bool batched = at.input(1).shape.rank > 1;
  const index rows = batched ? at.attribute(0) : at.output().shape.size() / columns;
  const ops::loops walk = batched ? ops::loops_of_batches(at.g, at.n) : ops::loops{{}, {shape{}, shape{}}};
  return make_actor([=, cost = at.n.traits.cost](const actor& self, activation& now) {
    now.share(walk.extents.size(), 1, cost, [&](work_range<> work) {
      for (index batch = work.begin; batch < work.end; ++batch) {
        index left = 0;
        index right = 0;
        for (index axis = walk.extents.rank - 1, rest = batch; rest > 0; rest /= walk.extents.extents[axis--]) {
          left += rest % walk.extents.extents[axis] * walk.strides[0].extents[axis];
          right += rest % walk.extents.extents[axis] * walk.strides[1].extents[axis];
        }
        one(self.at<T>(now, 1) + (left * rows * depth),
            self.at<T>(now, 2) + (right * kernels::packed_size(depth, columns, sizeof(T))),
            self.at<T>(now, 0) + (batch * rows * columns), rows);
      }
    });
  });
}

template <class T>
result<actor_ptr> link_matmul(const kernel_site& at) {
  const index depth = at.attribute(1);
  const index columns = at.attribute(2);
  if constexpr (std::is_floating_point_v<T>) {
    product<T> made{.grid = {depth}, .run = depth, .rows = at.attribute(0), .columns = columns};
    made.use_layout(made.rows, depth);
    if (at.input(1).shape.rank == 1) return with_epilogue(std::move(made), at);
    return for_each_batch<T>(at, [made](const T* x, const T* packed, T* y, index rows) {
      made.multiply_part(x, packed, y, nullptr, {0, rows}, {0, made.columns});
    });
  } else {
    return for_each_batch<T>(at, [=](const T* x, const T* packed, T* y, index rows) {
      kernels::matmul<T, kernels::packing_for<T>(0, 0, 0)>(x, packed, y, rows, depth, columns, kernels::no_epilogue{},
                                                           all_of(rows));
    });
  }
}

template <class T>
kernels::packing packing_of(index rows, index depth, index columns) {
  if constexpr (std::is_floating_point_v<T>)
    return kernels::any_layouts<T>[kernels::layout_for<T>(rows, depth, columns)];
  return kernels::packing_for<T>(rows, depth, columns);
}

template <class T>
result<actor_ptr> link_pack(const kernel_site& at) {
  const index depth = at.attribute(1);
  const index columns = at.attribute(2);
  const index size = kernels::packed_size(depth, columns, sizeof(T));
  return make_actor([=, layout = packing_of<T>(at.attribute(0), depth, columns), transposed = at.attribute(3) != 0,
                     matrices = at.output().shape.size() / size](const actor& self, activation& now) {
    for (index i = 0; i < matrices; ++i) {
      kernels::pack(layout, self.at<T>(now, 1) + (i * depth * columns), depth, columns, transposed ? 1 : columns,
                    transposed ? depth : 1, self.at<T>(now, 0) + (i * size));
    }
  });
}

template <class T>
result<actor_ptr> link_conv(const kernel_site& at) {
  const auto g = ops::geometry_of<kernels::conv_geometry>(at.g, at.n);
  product<T> made{kernels::depthwise_any<T>, kernels::row_grid::of(g), {}, g.tap_depth(), g.positions()};
  made.columns = g.features;
  for (index tap = 0; tap < g.taps(); ++tap) made.offsets.push_back(g.tap_offset(tap));
  if (!g.depthwise()) {
    made.columns = g.features / g.groups;
    made.groups = g.groups;
    made.group_channels = g.channels / g.groups;
    made.group_size = kernels::packed_size(g.depth(), made.columns, sizeof(T));
    made.use_layout(made.rows, g.depth());
  }
  return with_epilogue(std::move(made), at);
}

template <class T>
result<actor_ptr> link_pack_conv(const kernel_site& at) {
  const auto g = ops::geometry_of<kernels::conv_geometry>(at.g, at.n);
  const kernels::packing layout =
      g.depthwise() ? kernels::packing_for<T>(g) : packing_of<T>(g.positions(), g.depth(), g.features / g.groups);
  return make_actor([=](const actor& self, activation& now) {
    kernels::pack_conv(g, self.at<T>(now, 1), self.at<T>(now, 0), layout);
  });
}

}  // namespace quiver::detail::inline QUIVER_ISA::rt

template <quiver::element T>
void quiver::runtime::add_product_kernels([[maybe_unused]] registry& to) {
  namespace rt = detail::rt;
  if constexpr (!std::is_same_v<T, bool>) {
    // Integer products wrap, so they are the same with or without a sign.
    using number = std::conditional_t<std::is_integral_v<T>, detail::simd::unsigned_of<T>, T>;
    rt::add_primitive<T>(to, detail::opcode::pack, rt::link_pack<number>);
    rt::add_primitive<T>(to, detail::opcode::matmul, rt::link_matmul<number>);
  }
  if constexpr (std::is_floating_point_v<T>) {
    rt::add_primitive<T>(to, detail::opcode::pack_conv, rt::link_pack_conv<T>);
    rt::add_primitive<T>(to, detail::opcode::conv, rt::link_conv<T>);
  }
}
