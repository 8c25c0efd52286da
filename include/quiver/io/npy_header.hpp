#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>

#include <range/v3/algorithm/find.hpp>

#include <quiver/core/any_tensor.hpp>
#include <quiver/core/file.hpp>
#include <quiver/core/format.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/core/result.hpp>
#include <quiver/core/spelling.hpp>

// The Python literal at the start of an .npy file: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }

namespace quiver::detail::inline QUIVER_ISA {

/// NumPy's codes for the dtypes, in the order of `dtype`. It has none for the last, bfloat16.
inline constexpr std::array<std::string_view, dtypes.size() - 1> npy_dtypes{"b1", "i1", "i2", "i4", "i8", "u1",
                                                                            "u2", "u4", "u8", "f4", "f8", "f2"};

struct npy_header {
  tensor_type type;
  bool big_endian = false;
  bool fortran_order = false;
};

class npy_header_parser {
 public:
  /// The header's type is storable.
  static result<npy_header> parse(std::string_view literal) { return npy_header_parser{literal}.dictionary(); }

 private:
  static constexpr std::array<std::string_view, 3> keys{"descr", "fortran_order", "shape"};

  explicit npy_header_parser(std::string_view literal) : rest_(literal) {}

  result<npy_header> dictionary() {
    std::array<bool, keys.size()> seen{};
    if (!accept("{")) return expected("'{'");
    while (!accept("}")) {
      const auto key = string();
      if (!key || !accept(":")) return expected("a key and ':'");
      const auto position = static_cast<std::size_t>(ranges::find(keys, *key) - keys.begin());
      if (position == keys.size()) return invalid_file("its header has the unknown key {}", in_quotes(*key));
      if (std::exchange(seen[position], true)) return invalid_file("its header has {} twice", in_quotes(*key));
      if (auto read = value_of(*key); !read) return read.error();
      if (!accept(",") && !sees("}")) return expected("',' or '}'");
    }
    skip_space();
    if (!rest_.empty()) return expected("its end");
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (!seen[i]) return invalid_file("its header has no {}", in_quotes(keys[i]));
    }
    if (!is_storable(header_.type)) return invalid_file("{} is too large", header_.type);
    return header_;
  }

  result<> value_of(std::string_view key) {
    if (key == "descr") return descr();
    if (key == "shape") return extents();
    header_.fortran_order = accept("True");
    if (!header_.fortran_order && !accept("False")) return expected("True or False");
    return {};
  }

  result<> descr() {
    if (sees("[")) return invalid_file("it holds a structured array, which is not supported");
    const auto whole = string();
    if (!whole) return expected("a dtype");
    header_.big_endian = whole->starts_with('>');
    const std::string_view code = whole->substr(whole->find_first_of("<>|=") == 0 ? 1 : 0);
    if (code.starts_with('O')) {
      return invalid_file("it holds an object array, which is a Python pickle and is not read");
    }
    const auto position = ranges::find(npy_dtypes, code == "?" ? "b1" : code) - npy_dtypes.begin();
    if (position == std::ssize(npy_dtypes)) {
      return invalid_file("the dtype {}{} is not supported", in_quotes(*whole), family_of(code));
    }
    header_.type.dtype = static_cast<dtype>(position);
    return {};
  }

  static std::string_view family_of(std::string_view code) {
    if (code.starts_with('c')) return " (complex numbers)";
    if (code.starts_with('U') || code.starts_with('S')) return " (strings)";
    if (code.starts_with('M') || code.starts_with('m')) return " (dates or durations)";
    return code.starts_with('V') ? " (raw bytes)" : "";
  }

  result<> extents() {
    if (!accept("(")) return expected("a tuple of extents");
    while (!accept(")")) {
      std::int64_t extent = 0;
      const auto [end, failure] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (failure != std::errc{} || extent < 0) return expected("an extent from 0 to 2^63 - 1");
      if (header_.type.shape.rank == max_rank) return invalid_file("it has more than {} axes", max_rank);
      header_.type.shape.push_back(extent);
      rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
      accept("L");  // Python 2's long integers
      if (!accept(",") && !sees(")")) return expected("',' or ')'");
    }
    return {};
  }

  std::optional<std::string_view> string() {
    if (!sees("'") && !sees("\"")) return std::nullopt;
    const std::size_t closing = rest_.find(rest_[0], 1);
    if (closing == std::string_view::npos) return std::nullopt;
    const std::string_view inside = rest_.substr(1, closing - 1);
    rest_.remove_prefix(closing + 1);
    return inside;
  }

  void skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool sees(std::string_view token) {
    skip_space();
    return rest_.starts_with(token);
  }

  bool accept(std::string_view token) {
    if (!sees(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  [[nodiscard]] error expected(std::string_view what) const {
    return invalid_file("its header is malformed: expected {} at {}", what, in_quotes(rest_.substr(0, 24)));
  }

  std::string_view rest_;
  npy_header header_;
};

}  // namespace quiver::detail::inline QUIVER_ISA
