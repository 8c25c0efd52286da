#pragma once

#include <cstddef>
#include <utility>

#include <quiver/ops/elementwise.hpp>
#include <quiver/ops/gather.hpp>
#include <quiver/ops/movement.hpp>
#include <quiver/runtime/lists.hpp>

// The operators that ONNX's loops are made of. They need nothing of a registry but its kernels.

namespace quiver::detail::inline QUIVER_ISA::rt::onnx_file::steps {

inline int axis_of(const expansion& e) { return static_cast<int>(e.attributes.get<index>("axis")); }

inline void expand_count(expansion& e) {
  if (ops::require(e.b, is_integer(e.type(0).dtype) && e.type(0).shape.size() == 1, "a count must be one integer"))
    e.give(lists::as_index(e.b, e[0]));
}

inline void expand_condition(expansion& e) {
  if (ops::require(e.b, e.type(0).dtype == dtype::boolean && e.type(0).shape.size() == 1,
                   "a condition must be one bool"))
    e.give(ops::with_shape(e.b, e[0], {}));
}

/// The extent that all the inputs have, each along its own of the `axes`.
inline void expand_length(expansion& e) {
  const auto axes = e.attributes.get<runtime::attributes::integers>("axes");
  index length = 0;
  for (int k = 0; k < e.inputs.size; ++k) {
    auto axis = static_cast<int>(axes[static_cast<std::size_t>(k)]);
    if (!ops::find_axis(e.b, e[k], axis)) return;
    const index before = std::exchange(length, e.type(k).shape[axis]);
    if (!ops::require(e.b, k == 0 || before == length, "the inputs have different lengths")) return;
  }
  e.give(e.b.scalar(length));
}

inline void expand_reversed(expansion& e) {
  if (e.type(0).shape.size() == 0) return e.give(e[0]);
  int axis = axis_of(e);
  if (!ops::find_axis(e.b, e[0], axis)) return;
  const index length = e.type(0).shape[axis];
  e.give(ops::take_every(e.b, e[0], axis, length - 1, -1, length));
}

/// The first input, with rows of zeros up to the number that the second has.
inline void expand_padded(expansion& e) {
  const index missing = e.type(1).shape[0] - e.type(0).shape[0];
  e.give(missing == 0 ? e[0] : ops::pad(e.b, e[0], e.b.scalar(e.type(0).dtype, 0), 0, 0, missing, pad_mode::constant));
}

/// The length of the first input, a list, and of any other list among them.
inline void expand_common_length(expansion& e) {
  if (e.notes != nullptr) {
    for (const id other : e.inputs) {
      if (e.b.g.type(other) == handle_type)
        ops::require(e.b, fixed_lists::items_of(e, other).size == fixed_lists::items_of(e, e[0]).size,
                     "the sequences differ in length");
    }
    return fixed_lists::length(e);
  }
  const auto fire = [count = e.inputs.size](const actor& self, activation& now) {
    const index length = *self.at<index>(now, 0) = std::ssize(self.at<datum>(now, 1)->items());
    for (std::size_t k = 2; std::cmp_less_equal(k, count); ++k) {
      const datum& other = *self.at<datum>(now, k);
      if (other.kind() == datum_kind::list && std::ssize(other.items()) != length)
        return now.fail(
            run_error(errc::invalid_argument, "the sequences have ", length, " and ", other.items().size(), " items"));
    }
    return lists::require_list(*self.at<datum>(now, 1), now);
  };
  lists::give_passing(e, e.inputs, tensor_type{dtype::int64, {}}, fire);
}

/// A list's item at a position that it is known to have, or else the input itself.
inline void expand_item_or_whole(expansion& e) {
  if (e.notes != nullptr) return e.b.g.type(e[0]) == handle_type ? fixed_lists::item(e) : e.give(e[0]);
  lists::give_passing(e, e.inputs, handle_type, [](const actor& self, activation& now) {
    const datum& from = *self.at<datum>(now, 1);
    const auto position = static_cast<std::size_t>(*self.at<index>(now, 2));
    return *self.at<datum>(now, 0) = from.kind() == datum_kind::list ? from.items()[position] : from, true;
  });
}

template <scalar_op Op>
inline constexpr definition binary{"tt", [](expansion& e) { e.give(ops::binary(e.b, e[0], e[1], Op)); }};
inline constexpr definition both{"tt", [](expansion& e) { e.give(ops::logical(e.b, e[0], e[1], scalar_op::bit_and)); }};
inline constexpr definition unless_false{
    "tt", [](expansion& e) { e.give(ops::where(e.b, e[0], e[1], e.b.scalar(index{0}))); }};
inline constexpr definition as_vector{"t", [](expansion& e) { e.give(ops::with_shape(e.b, e[0], {1})); }};
inline constexpr definition row{"tt", [](expansion& e) { e.give(ops::gather(e.b, e[0], e[1], axis_of(e))); }};
inline constexpr definition count{"t", expand_count};
inline constexpr definition condition{"t", expand_condition};
inline constexpr definition length{"t*", expand_length};
inline constexpr definition reversed{"t", expand_reversed};
inline constexpr definition padded{"tt", expand_padded};
inline constexpr definition common_length{"h*", expand_common_length, "", false};
inline constexpr definition item_or_whole{"ht", expand_item_or_whole, "", false};

}  // namespace quiver::detail::inline QUIVER_ISA::rt::onnx_file::steps
