#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include <quiver/core/dtype.hpp>
#include <quiver/core/error.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/core/result.hpp>

// ONNX's numbers for the types of elements.

namespace quiver::detail::inline QUIVER_ISA::rt::onnx_file {

/// The dtype for a `TensorProto.DataType`. One that no tensor can hold is refused by name.
inline result<dtype> element_type(std::int64_t code) {
  static constexpr auto names = std::to_array<std::string_view>(
      {"undefined",      "float32",    "uint8",          "int8",       "uint16",    "int16",
       "int32",          "int64",      "string",         "bool",       "float16",   "float64",
       "uint32",         "uint64",     "complex64",      "complex128", "bfloat16",  "float8e4m3fn",
       "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",      "int4",      "float4e2m1",
       "float8e8m0",     "uint2",      "int2",           "float6e2m3", "float6e3m2"});
  if (code <= 0 || code >= std::ssize(names)) return run_error(errc::invalid_file, "there is no element type ", code);
  const std::string_view name = names[static_cast<std::size_t>(code)];
  for (std::size_t k = 0; k < dtypes.size(); ++k) {
    if (dtypes[k].name == name) return static_cast<dtype>(k);
  }
  return run_error(errc::unsupported, "the element type ", name, " is not supported");
}

/// The attributes by which ONNX's operators take such a number for their result. 0 leaves it to the operator.
inline constexpr auto result_type_attributes =
    std::to_array<std::string_view>({"dtype", "output_datatype", "output_dtype", "to"});

}  // namespace quiver::detail::inline QUIVER_ISA::rt::onnx_file
