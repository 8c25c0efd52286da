#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <quiver/core/file.hpp>
#include <quiver/core/file_reader.hpp>
#include <quiver/core/spelling.hpp>

// JSON that a person wrote.

namespace quiver::detail::inline QUIVER_ISA {

/// Finds what nlohmann-json would not say without exceptions, or would let pass. It has the library's SAX interface.
class json_checker {
 public:
  std::string fault;

  static bool null() { return true; }
  static bool boolean(bool /*value*/) { return true; }
  static bool number_integer(std::int64_t /*value*/) { return true; }
  static bool number_unsigned(std::uint64_t /*value*/) { return true; }
  static bool number_float(double /*value*/, const std::string& /*text*/) { return true; }
  static bool string(const std::string& /*value*/) { return true; }
  static bool binary(const nlohmann::json::binary_t& /*value*/) { return true; }

  bool start_object(std::size_t /*size*/) { return open(); }
  bool start_array(std::size_t /*size*/) { return open(); }
  bool end_object() { return keys_.pop_back(), true; }
  bool end_array() { return keys_.pop_back(), true; }

  bool key(const std::string& name) {
    return keys_.back().insert(name).second || refuse("the key " + in_quotes(name) + " occurs twice");
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/, const nlohmann::json::exception& cause) {
    std::string_view words =
        cause.what();  // "[json.exception.parse_error.101] parse error at line 1, ...; last read: ..."
    words.remove_prefix(words.find(' ') + 1);
    return refuse("it is not JSON: " + std::string{words.substr(0, words.find("; last read"))});
  }

 private:
  static constexpr std::size_t deepest = 16;

  bool open() { return keys_.emplace_back(), keys_.size() <= deepest || refuse("it nests too deeply"); }
  bool refuse(std::string cause) { return fault = std::move(cause), false; }

  std::vector<std::set<std::string>> keys_;
};

template <class Letter>
result<nlohmann::json> parse_json_letters(std::basic_string_view<Letter> letters) {
  // nlohmann-json would take it for the end.
  if (letters.find(Letter{}) != letters.npos) return invalid_file("it is not JSON: it holds a zero");
  json_checker checker;
  if (!nlohmann::json::sax_parse(letters.begin(), letters.end(), &checker)) return invalid_file("{}", checker.fault);
  return nlohmann::json::parse(letters.begin(), letters.end(), nullptr, false);
}

/// UTF-8, with or without a byte-order mark, or UTF-16 with one. No key may occur twice in an object.
inline result<nlohmann::json> parse_json(std::string_view text) {
  const bool little = text.starts_with("\xff\xfe");
  if ((!little && !text.starts_with("\xfe\xff")) || text.size() % 2 != 0) return parse_json_letters(text);
  std::u16string wide;
  for (std::size_t at = 2; at < text.size(); at += 2) {
    const auto byte = [&](bool second) { return static_cast<unsigned char>(text[at + (second ? 1 : 0)]); };
    wide += static_cast<char16_t>((byte(little) * 256) + byte(!little));
  }
  return parse_json_letters<char16_t>(wide);
}

/// What is wrong with the keys of what should be an object, or nothing.
inline std::string misfit_keys(const nlohmann::json& object, const std::vector<std::string_view>& known) {
  if (!object.is_object()) return fmt::format("wanted an object, and got {}", object.type_name());
  for (const auto& item : object.items()) {
    if (std::ranges::find(known, item.key()) == known.end())
      return fmt::format("the key {} is unknown; there are {}", in_quotes(item.key()), fmt::join(known, ", "));
  }
  return {};
}

/// An object with that `"version"`, and no keys but these.
inline result<nlohmann::json> parse_versioned(std::string_view text, int version,
                                              const std::vector<std::string_view>& keys) {
  result<nlohmann::json> whole = parse_json(text);
  if (!whole) return whole;
  // The version comes first, as a later one may have other keys.
  if (whole->is_object() && !whole->contains("version"))
    return invalid_file("it has no \"version\"; the latest is {}", version);
  if (whole->is_object() && (*whole)["version"] != version) {
    return invalid_file("its version is {:.40}, and this library reads the number {}",
                        (*whole)["version"].dump(-1, ' ', true), version);
  }
  if (const std::string fault = misfit_keys(*whole, keys); !fault.empty()) return invalid_file("{}", fault);
  return whole;
}

/// Parses a file of up to 16 MiB. Any failure names the path.
template <class T>
result<T> load_text(const std::filesystem::path& path, const char* what, result<T> (*parse)(std::string_view)) {
  auto file = file_reader::open(path);
  const auto read = [&]() -> result<T> {
    if (!file) return file.error();
    if (file->remaining() > std::uint64_t{16} << 20U) return invalid_file("it is too large for {}", what);
    const auto bytes = file->take(file->remaining(), what);
    return bytes ? parse(as_text(*bytes)) : bytes.error();
  };
  return naming(path, read());
}

}  // namespace quiver::detail::inline QUIVER_ISA
