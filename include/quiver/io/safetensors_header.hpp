#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <range/v3/algorithm/find.hpp>

#include <quiver/core/any_tensor.hpp>
#include <quiver/core/file.hpp>
#include <quiver/core/format.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/core/result.hpp>
#include <quiver/core/spelling.hpp>

// The JSON at the start of a safetensors file:
//   {"NAME": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}, ..., "__metadata__": {"KEY": "TEXT", ...}}

namespace quiver::detail::inline QUIVER_ISA {

/// The format's names for the dtypes, in the order of `dtype`.
inline constexpr std::array<std::string_view, dtypes.size()> safetensors_dtypes{
    "BOOL", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "F32", "F64", "F16", "BF16"};

inline constexpr std::string_view safetensors_metadata_key = "__metadata__";

/// The limit of the format's own library.
inline constexpr std::uint64_t safetensors_header_limit = 100'000'000;

struct safetensors_entry {
  std::string name;
  tensor_type type;
  std::vector<std::uint64_t> offsets;  ///< of its first byte and past its last, counted from the header's end
};

struct safetensors_header {
  std::vector<safetensors_entry> entries;
  std::map<std::string, std::string> metadata;
};

/// Checks each token as nlohmann-json meets it, and stops at the first that is out of place. A whole document would
/// hide a repeated key, and could take many times the header's size before any check.
class safetensors_header_parser {
 public:
  /// Each entry has a distinct name, a storable type, and two offsets as far apart as the type has bytes.
  static result<safetensors_header> parse(std::string_view json) {
    // nlohmann-json would take it for the end.
    if (json.find('\0') != std::string_view::npos) return invalid_file("its header is not JSON: it holds a zero byte");
    safetensors_header_parser parser;
    nlohmann::json::sax_parse(json, &parser);
    if (parser.failure_) return *parser.failure_;
    return std::move(parser.header_);
  }

  // nlohmann-json's SAX interface: false stops it.

  bool start_object(std::size_t /*size*/) {
    if (next_ != role::header && next_ != role::tensor && next_ != role::metadata && !ignoring()) return misplaced();
    return open();
  }

  bool key(std::string& key) {
    key_ = key;
    const role parent = open_.back().is;
    if (parent == role::header) entry_ = {key, {}, {}};
    if (parent == role::ignored) return true;
    if (!open_.back().keys.insert(key).second) {
      return parent == role::header ? refuse("the name occurs twice") : refuse(in_quotes(key) + " occurs twice");
    }
    next_ = role_of(parent, key);
    return true;
  }

  bool end_object() {
    if (open_.back().is == role::tensor && !finish_entry()) return false;
    open_.pop_back();
    return true;
  }

  bool start_array(std::size_t /*size*/) {
    if (next_ != role::shape && next_ != role::offsets && !ignoring()) return misplaced();
    if (!open()) return false;
    if (!ignoring()) next_ = next_ == role::shape ? role::extent : role::offset;
    return true;
  }

  bool end_array() {
    open_.pop_back();
    return true;
  }

  bool string(std::string& text) {
    if (next_ == role::dtype) return set_dtype(text);
    if (next_ != role::note) return other_value();
    header_.metadata[key_] = std::move(text);
    return true;
  }

  bool number_unsigned(std::uint64_t number) {
    if (next_ == role::extent) return add_extent(number);
    if (next_ != role::offset || entry_.offsets.size() == 2) return other_value();
    entry_.offsets.push_back(number);
    return true;
  }

  bool null() { return next_ == role::metadata || other_value(); }
  bool boolean(bool /*value*/) { return other_value(); }
  bool number_integer(std::int64_t /*negative*/) { return other_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) { return other_value(); }
  bool binary(nlohmann::json::binary_t& /*bytes*/) { return other_value(); }

  bool parse_error(std::size_t position, const std::string& /*token*/, const nlohmann::json::exception& /*cause*/) {
    failure_ = invalid_file("its header is not JSON in UTF-8: it goes wrong at byte {} of the header", position);
    return false;
  }

 private:
  /// What a value means, by where it stands.
  enum class role : std::uint8_t { header, metadata, note, tensor, dtype, shape, extent, offsets, offset, ignored };

  struct container {
    role is;
    std::set<std::string, std::less<>> keys;
  };

  static constexpr std::size_t depth_limit = 16;

  static role role_of(role parent, std::string_view key) {
    if (parent == role::header) return key == safetensors_metadata_key ? role::metadata : role::tensor;
    if (parent == role::metadata) return role::note;
    if (key == "dtype") return role::dtype;
    if (key == "shape") return role::shape;
    return key == "data_offsets" ? role::offsets : role::ignored;
  }

  [[nodiscard]] bool ignoring() const { return next_ == role::ignored; }
  bool other_value() { return ignoring() || misplaced(); }

  bool open() {
    if (open_.size() == depth_limit) return refuse("its entry is nested too deeply");
    open_.push_back({next_, {}});
    return true;
  }

  bool set_dtype(std::string_view name) {
    const auto position = ranges::find(safetensors_dtypes, name) - safetensors_dtypes.begin();
    if (position == std::ssize(safetensors_dtypes)) return refuse("the dtype " + in_quotes(name) + " is not supported");
    entry_.type.dtype = static_cast<dtype>(position);
    return true;
  }

  bool add_extent(std::uint64_t extent) {
    if (entry_.type.shape.rank == max_rank) return refuse(fmt::format("it has more than {} axes", max_rank));
    if (!std::in_range<std::int64_t>(extent)) return refuse(fmt::format("the extent {} is too large", extent));
    entry_.type.shape.push_back(static_cast<std::int64_t>(extent));
    return true;
  }

  bool finish_entry() {
    for (const std::string_view field : {"dtype", "shape", "data_offsets"}) {
      if (!open_.back().keys.contains(field)) return refuse(fmt::format("it has no {}", field));
    }
    if (!is_storable(entry_.type)) return refuse(fmt::format("{} is too large", entry_.type));
    if (entry_.offsets.size() != 2) return refuse(rule_for(role::offsets));
    const std::uint64_t begin = entry_.offsets[0];
    const std::uint64_t end = entry_.offsets[1];
    if (end < begin || std::cmp_not_equal(end - begin, entry_.type.bytes())) {
      return refuse(fmt::format("{} takes {} bytes, but its offsets are {} and {}", entry_.type, entry_.type.bytes(),
                                begin, end));
    }
    header_.entries.push_back(std::move(entry_));
    return true;
  }

  static std::string_view rule_for(role value) {
    switch (value) {
      case role::header: return "its header must be a JSON object";
      case role::metadata:
      case role::note: return "it must be an object of strings";
      case role::dtype: return "its dtype must be a string";
      case role::shape:
      case role::extent: return "its shape must be a list of whole numbers from 0";
      case role::offsets:
      case role::offset: return "its data_offsets must be two whole numbers from 0";
      default: return "its entry must be an object";
    }
  }

  bool misplaced() { return refuse(rule_for(next_)); }

  bool refuse(std::string_view cause) {
    const std::string_view kind = entry_.name == safetensors_metadata_key ? "" : "tensor ";
    failure_ =
        open_.empty() ? invalid_file("{}", cause) : invalid_file("{}{}: {}", kind, in_quotes(entry_.name), cause);
    return false;
  }

  safetensors_header header_;
  safetensors_entry entry_;
  std::vector<container> open_;
  role next_ = role::header;
  std::string key_;
  std::optional<error> failure_;
};

}  // namespace quiver::detail::inline QUIVER_ISA
