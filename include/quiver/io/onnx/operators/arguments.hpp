#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <quiver/core/spelling.hpp>
#include <quiver/io/onnx/element_types.hpp>
#include <quiver/io/onnx/operators/formulas.hpp>
#include <quiver/runtime/expansion.hpp>

// Reads a node's attributes and inputs, which may hold anything. Each function refuses what is wrong, and then returns
// something that is safe to use.

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

namespace onnx_file = rt::onnx_file;
using rt::expansion;
using integers = std::vector<index>;

/// A row of a family's table.
struct entry {
  std::string_view name;
  rt::definition rule;        ///< its signature covers all the operator's versions
  std::string_view limits{};  ///< for the docs
};

/// More elements than any tensor has. Sums and small multiples of such numbers cannot overflow.
inline constexpr index largest_count = index{1} << 46;

inline term input(const expansion& e, int k) { return {e.b, e[k]}; }

/// Whether an input or an output is there, and the plan knows its type.
inline bool is_tensor(const expansion& e, id value) {
  return value > nothing && e.b.g.type(value).kind == type_kind::numeric;
}

inline index integer(const expansion& e, std::string_view name, index otherwise = 0) {
  return e.attributes.get<index>(name, otherwise);
}
inline double number(const expansion& e, std::string_view name, double otherwise) {
  return e.attributes.get<double>(name, otherwise);
}
inline bool flag(const expansion& e, std::string_view name, bool otherwise = false) {
  return integer(e, name, otherwise ? 1 : 0) != 0;
}
inline bool has_attribute(const expansion& e, std::string_view name) {
  return std::ranges::any_of(e.attributes, [&](const auto& one) { return one.first == name; });
}

/// `b.refuse`, with a reason in pieces.
void refuse(graph_builder& b, const auto&... pieces) {
  message_text reason;
  b.refuse((reason << ... << pieces));
}

/// A string attribute's place among `options`, of which the first is the default.
inline int choice(const expansion& e, std::string_view name, std::initializer_list<std::string_view> options) {
  const auto* const given = e.attributes.find<std::string>(name);
  if (given == nullptr) return 0;
  const auto* const found = std::ranges::find(options, *given);
  if (found != options.end()) return static_cast<int>(found - options.begin());
  return refuse(e.b, "the ", name, " ", in_quotes(*given), " is not supported"), 0;
}

/// An attribute that holds one of ONNX's numbers for an element type.
inline dtype stored_dtype_attribute(const expansion& e, std::string_view name, dtype otherwise = dtype::float32) {
  if (!flag(e, name)) return otherwise;
  const result<dtype> found = onnx_file::element_type(integer(e, name));
  return found ? *found : (refuse(e.b, found.error().cause()), otherwise);
}

/// The same, as the type to compute in.
inline dtype dtype_attribute(const expansion& e, std::string_view name, dtype otherwise = dtype::float32) {
  return computed_as(stored_dtype_attribute(e, name, otherwise));
}

/// One of `rank` axes, counted from the start.
inline int axis_among(graph_builder& b, index axis, int rank) {
  if (axis >= -rank && axis < rank) return static_cast<int>(axis < 0 ? axis + rank : axis);
  return refuse(b, "there is no axis ", axis), 0;
}

/// The attribute `axis`, as an axis of the first input.
inline int axis_attribute(const expansion& e, index otherwise) {
  return axis_among(e.b, integer(e, "axis", otherwise), e.type(0).shape.rank);
}

inline bool contains(const shape& axes, int axis) { return std::ranges::find(axes, axis) != axes.end(); }

/// Different axes among `rank`, in the order given.
inline shape axes_among(graph_builder& b, std::span<const index> given, int rank) {
  shape axes;
  for (const index one : given) {
    const int axis = axis_among(b, one, rank);
    if (!require(b, !contains(axes, axis), "an axis is named twice")) return {};
    axes.push_back(axis);
  }
  return axes;
}

/// The axes from `first` up to `end`.
inline shape axes_from(int first, int end) {
  shape axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

/// The same as `axes_among`, but none stands for the first `count`.
inline shape axes_or_first(graph_builder& b, std::span<const index> given, int rank, index count) {
  if (!given.empty()) return axes_among(b, given, rank);
  return require(b, count <= rank, "a list is longer than the input has axes") ? axes_from(0, static_cast<int>(count))
                                                                               : shape{};
}

/// A shape that a tensor could have.
inline shape shape_from(graph_builder& b, std::span<const index> extents) {
  shape made;
  index count = 1;
  require(b, extents.size() <= max_rank, "a tensor can have at most 8 axes");
  for (const index extent : extents) {
    if (!require(b, extent >= 0, "an extent cannot be negative")) return {};
    count = times(count, std::max<index>(extent, 1));
    if (!require(b, count <= largest_count, "the result is too large")) return {};
    made.push_back(extent);
  }
  return made;
}

/// The elements of an input that is marked `v`; none if it is left out.
inline integers integers_in(const expansion& e, int k) {
  if (e.has(k) && !is_integer(e.type(k).dtype)) refuse(e.b, "input ", k, " must hold integers");
  return e.elements(k);
}

/// The one element of such an input.
template <class T = index>
T single(const expansion& e, int k, std::type_identity_t<T> otherwise = {}) {
  const std::vector<T> all = e.elements<T>(k);
  if (e.has(k) && all.size() != 1) refuse(e.b, "input ", k, " must be one number");
  return all.size() == 1 ? all[0] : otherwise;
}

/// Whether a setting is input `k`, as it is from the opset `since` on, and not an attribute. Refuses the other form.
inline bool is_input(const expansion& e, std::string_view name, int k, int since) {
  if (e.version >= since && has_attribute(e, name)) refuse(e.b, "from opset ", since, " on, ", name, " is an input");
  if (e.version < since && e.has(k)) refuse(e.b, "before opset ", since, ", ", name, " is an attribute");
  return e.version >= since;
}

/// A list that `is_input` says where to find.
inline integers listed(const expansion& e, std::string_view name, int k, int since) {
  return is_input(e, name, k, since) ? integers_in(e, k) : e.attributes.get<integers>(name);
}

/// Refuses unless input `k` has this shape, or is left out.
inline bool require_shape(const expansion& e, int k, const shape& wanted) {
  if (e.has(k) && e.type(k).shape != wanted) refuse(e.b, "input ", k, " must be ", wanted);
  return !e.b.g.failed();
}

/// Refuses unless input `k` has from `least` to `most` axes.
inline bool require_rank(const expansion& e, int k, int least, int most = max_rank) {
  const int rank = e.type(k).shape.rank;
  if (rank < least || rank > most)
    refuse(e.b, "input ", k, " must have ",
           least == most  ? ""
           : rank < least ? "at least "
                          : "at most ",
           rank < least ? least : most, " axes");
  return !e.b.g.failed();
}

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
