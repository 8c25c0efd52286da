#pragma once

#include <array>

#include <quiver/io/onnx/operators/slicing.hpp>
#include <quiver/runtime/lists.hpp>

// A sequence is a list. An optional is its element, or an absent datum.

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

inline void split_to_sequence(expansion& e) {
  constexpr index most_pieces = 1 << 16;
  const int axis = axis_attribute(e, 0);
  const index extent = e.type(0).shape[axis];
  integers lengths = integers_in(e, 1);
  if (!e.has(1) || e.type(1).shape.rank == 0) {
    const index each = std::min(single(e, 1, 1), largest_count);
    if (!require(e.b, each > 0, "the length must be at least 1")) return;
    lengths = even_lengths(extent, each, std::min(divide_up(extent, each), most_pieces + 1));
  }
  if (!require(e.b, std::ssize(lengths) <= most_pieces, "it can make at most 65,536 pieces")) return;
  const bool keeps_axis = e.has(1) || flag(e, "keepdims", true);
  e.inputs = pieces_of(input(e, 0), axis, lengths);
  for (id& piece : e.inputs) piece = e.boxed(keeps_axis ? piece : regrouped({e.b, piece}, axis, axis + 1).value);
  rt::lists::make.expand(e);
}

inline void optional(expansion& e) {
  const auto make_absent = [](const rt::actor& self, rt::activation& now) { self.at<rt::datum>(now, 0)->reset(); };
  e.give(e.has(0) ? e[0] : e.add_actor({}, {rt::handle_type}, make_absent));
  if (e.notes != nullptr && !e.has(0)) e.notes->absent.insert(e.outputs[0]);
}

inline void optional_has_element(expansion& e) {
  if (!e.has(0) || is_tensor(e, e[0])) return e.give(e.b.scalar(e.has(0)));
  if (e.notes != nullptr && (e.notes->lists.contains(e[0]) || e.notes->absent.contains(e[0])))
    return e.give(e.b.scalar(e.notes->lists.contains(e[0])));
  rt::lists::give_passing(e, {e[0]}, tensor_type{dtype::boolean, {}}, [](const rt::actor& self, rt::activation& now) {
    *self.at<bool>(now, 0) = self.at<rt::datum>(now, 1)->kind() != rt::datum_kind::absent;
  });
}

inline void optional_element(expansion& e) {
  const auto fire = [](const rt::actor& self, rt::activation& now) {
    return (*self.at<rt::datum>(now, 0) = self.take(now, 1)).kind() != rt::datum_kind::absent ||
           now.fail(error{errc::invalid_argument, "the optional is empty"});
  };
  const bool is_there = is_tensor(e, e[0]) || (e.notes != nullptr && e.notes->lists.contains(e[0]));
  if (is_there) return e.give(e[0]);
  rt::lists::give_passing(e, {e[0]}, rt::handle_type, fire, rt::lists::owns_all);
}

inline constexpr auto sequence_operators = std::to_array<entry>({
    {"ConcatFromSequence", rt::lists::join},
    {"Optional", {"N", optional, "", false}},
    {"OptionalGetElement", {"n", optional_element, "", false}},
    {"OptionalHasElement", {"N", optional_has_element, "", false}},
    {"SequenceAt", rt::lists::item},
    {"SequenceConstruct", {"h*", rt::lists::make.expand, "", false}},
    {"SequenceEmpty", {"", rt::lists::make.expand, "dtype:i", false}},
    {"SequenceErase", rt::lists::erase},
    {"SequenceInsert", rt::lists::insert},
    {"SequenceLength", rt::lists::length},
    {"SplitToSequence", {"tV", split_to_sequence, "axis:i keepdims:i", false}, "at most 65,536 pieces"},
});

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
