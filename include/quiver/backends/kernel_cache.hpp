#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <tuple>
#include <vector>

#include <fmt/format.h>

#include <quiver/core/digest.hpp>
#include <quiver/core/file.hpp>
#include <quiver/core/file_reader.hpp>
#include <quiver/core/file_writer.hpp>
#include <quiver/core/platform.hpp>

namespace quiver::detail::inline QUIVER_ISA {

/// All that a compiled program depends on.
struct cache_key {
  std::string_view source;
  std::string_view options;
  std::string_view device;
  std::string_view driver;  ///< with its version, and the compiler's
};

/// Compiled programs on disk, a file for each. Any threads and processes may share a folder. Nothing here fails: what
/// cannot be read is not found, and what cannot be written is not kept.
class kernel_cache {
 public:
  static constexpr std::uintmax_t default_limit = std::uintmax_t{1} << 30U;

  /// `folder` is as in `device_options`. Beyond `limit` bytes, the entries that were used longest ago go.
  explicit kernel_cache(const std::optional<std::filesystem::path>& folder, std::uintmax_t limit = default_limit)
      : folder_(folder ? *folder : users_folder()), limit_(limit) {}

  /// False if it keeps nothing, so that there is no need to ask a driver for a binary.
  [[nodiscard]] bool enabled() const { return !folder_.empty(); }

  /// The binary that was kept for just this key, if it is whole. Should the driver refuse it, build and `keep` another.
  [[nodiscard]] std::optional<std::string> find(const cache_key& key) const {
    if (!enabled()) return {};
    const std::string heading = heading_of(key);
    const std::filesystem::path path = path_of(heading);
    result<file_reader> file = file_reader::open(path);
    if (!file || file->remaining() > limit_) return {};
    const auto bytes = file->take(file->remaining(), "the entry");
    if (!bytes || bytes->size() < heading.size() + number_bytes || !as_text(*bytes).starts_with(heading)) return {};
    const std::string_view rest = as_text(*bytes).substr(heading.size());
    const std::string_view binary = rest.substr(number_bytes);
    if (!rest.starts_with(checksum_of(binary))) return {};
    std::error_code ignored;
    last_write_time(path, std::filesystem::file_time_type::clock::now(), ignored);
    return std::string{binary};
  }

  /// Replaces the key's entry in one step.
  void keep(const cache_key& key, std::string_view binary) const {
    if (!enabled()) return;
    std::error_code ignored;
    create_directories(folder_, ignored);
    const std::string heading = heading_of(key);
    const std::string checksum = checksum_of(binary);
    if (replace_file(path_of(heading), std::array<std::string_view, 3>{heading, checksum, binary})) evict();
  }

 private:
  static constexpr std::size_t number_bytes = 8;
  static constexpr std::string_view extension = ".quiver-kernels";

  static std::filesystem::path users_folder() {
    for (const auto& [variable, rest] : {std::pair{"XDG_CACHE_HOME", "quiver"}, std::pair{"HOME", ".cache/quiver"}}) {
      const char* const start = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): nothing here sets any
      if (start != nullptr && std::filesystem::path{start}.is_absolute()) return std::filesystem::path{start} / rest;
    }
    return {};
  }

  /// An entry starts with its whole key, so two keys with one digest only take turns.
  static std::string heading_of(const cache_key& key) {
    std::string heading = "quiver kernels 1\n";
    for (const std::string_view part : {key.device, key.driver, key.options, key.source})
      heading.append(to_little_endian(part.size(), number_bytes)).append(part);
    return heading;
  }

  static std::string checksum_of(std::string_view binary) {
    return to_little_endian(digest{}.add(binary).value, number_bytes);
  }

  [[nodiscard]] std::filesystem::path path_of(std::string_view heading) const {
    return folder_ / fmt::format("{:016x}{}", digest{}.add(heading).value, extension);
  }

  void evict() const {
    std::vector<std::tuple<std::filesystem::file_time_type, std::uintmax_t, std::filesystem::path>> entries;
    std::uintmax_t total = 0;
    std::error_code failure;
    for (std::filesystem::directory_iterator at{folder_, failure}, end; !failure && at != end; at.increment(failure)) {
      if (at->path().extension() != extension) continue;
      std::error_code gone;
      const std::uintmax_t bytes = at->file_size(gone);
      if (gone) continue;
      entries.emplace_back(at->last_write_time(gone), bytes, at->path());
      total += bytes;
    }
    std::ranges::sort(entries);
    for (const auto& [used, bytes, path] : entries) {
      if (total <= limit_) break;
      remove(path, failure);
      total -= bytes;
    }
  }

  std::filesystem::path folder_;
  std::uintmax_t limit_;
};

}  // namespace quiver::detail::inline QUIVER_ISA
