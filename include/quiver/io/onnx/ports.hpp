#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <quiver/core/shape.hpp>
#include <quiver/io/onnx/element_types.hpp>
#include <quiver/io/onnx/messages.hpp>
#include <quiver/runtime/port.hpp>

// ONNX's types, as dtypes and ports.

namespace quiver::detail::inline QUIVER_ISA::rt::onnx_file {

/// `element_type`, or after a fault float32.
inline dtype dtype_numbered(std::int64_t code, faults& log) {
  const result<dtype> found = element_type(code);
  return found ? *found : (log.note(found.error()), dtype::float32);
}

inline void too_many_axes(faults& log) { log.note(errc::limit_exceeded, "it has more than {} axes", max_rank); }

inline runtime::extent read_extent(std::string_view bytes, faults& log) {
  runtime::extent found;
  for (fields f{bytes, "a dimension", log}; f.next();) {
    if (f.tag() == 1) found.size = std::max(f.integer(), runtime::extent::any);
    if (f.tag() == 2) found.name = f.text();
  }
  if (found.name == "?") found.name.clear();  // some exporters call every free axis that
  return found;
}

/// `TypeProto.Tensor`
inline void read_tensor_type(runtime::port& into, std::string_view bytes, faults& log) {
  for (fields f{bytes, "a type", log}; f.next();) {
    if (const std::int64_t code = f.tag() == 1 ? f.integer() : 0; code != 0) into.dtype = dtype_numbered(code, log);
    if (f.tag() != 2) continue;
    std::vector<runtime::extent>& extents = into.shape.emplace();
    for (fields axes{f.text(), "a shape", log}; axes.next();) {
      if (axes.tag() == 1) extents.push_back(read_extent(axes.text(), log));
      if (extents.size() > max_rank) too_many_axes(log);
    }
  }
  if (!into.dtype) into.shape.reset();
}

/// It may be a tensor, a sequence of tensors, or an optional one of those.
inline runtime::port read_port(const value_message& value, faults& log) {
  constexpr int tensor_type = 1;
  constexpr int sequence_type = 4;
  constexpr int optional_type = 9;
  constexpr int denotation = 6;
  runtime::port found{std::string{value.name}};
  for (std::string_view type = value.type; !type.empty();) {
    for (fields f{std::exchange(type, {}), "a type", log}; f.next();) {
      const bool wraps = !found.list && (f.tag() == sequence_type || (f.tag() == optional_type && !found.optional));
      if (f.tag() == tensor_type) {
        read_tensor_type(found, f.text(), log);
      } else if (wraps) {
        (f.tag() == sequence_type ? found.list : found.optional) = true;
        for (fields inner{f.text(), "a type", log}; inner.next();) type = inner.tag() == 1 ? inner.text() : type;
      } else if (f.tag() != denotation) {
        log.note({errc::unsupported, "maps, sparse and opaque values, and nested sequences are not supported"});
      }
    }
  }
  if (log) log.locate(in_quotes(value.name));
  return found;
}

}  // namespace quiver::detail::inline QUIVER_ISA::rt::onnx_file
