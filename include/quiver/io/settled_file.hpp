#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <memory>
#include <span>
#include <utility>

#if __has_include(<sys/mman.h>)
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

#include <quiver/core/file.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/core/result.hpp>

namespace quiver::detail::inline QUIVER_ISA {

/// A file that stays open, to be read later as it is now. It may be renamed or removed meanwhile. If it is written to,
/// reading fails.
class settled_file {
 public:
  /// All the file's bytes, in memory only where they are touched.
  using mapping = std::shared_ptr<const std::byte>;

  /// Null if the system has no such files, or if this one was written so lately that its time might not show another
  /// write. Some file systems count in steps of two seconds.
  static std::shared_ptr<const settled_file> of(std::FILE* open, std::filesystem::path path);

  settled_file(int descriptor, std::filesystem::path path)
      : descriptor_(descriptor), path_(std::move(path)), stamp_(stamp()) {}
  settled_file(const settled_file&) = delete;
  settled_file(settled_file&&) = delete;
  settled_file& operator=(const settled_file&) = delete;
  settled_file& operator=(settled_file&&) = delete;
  ~settled_file();

  [[nodiscard]] std::uint64_t size() const { return stamp_.first; }

  /// Null if it cannot be mapped.
  [[nodiscard]] mapping map() const;

  /// Any threads may call it at once.
  [[nodiscard]] result<> read(std::uint64_t offset, std::span<std::byte> to) const {
    const bool whole = read_all(offset, to);
    if (stamp() != stamp_)
      return naming(path_, result<>{error{errc::io_failed, "it was overwritten after it was loaded; load it again"}});
    return naming(path_, whole ? result<>{} : cannot("read it"));
  }

 private:
  /// Its size, and when it was last written.
  [[nodiscard]] std::pair<std::uint64_t, std::time_t> stamp() const;
  [[nodiscard]] bool read_all(std::uint64_t offset, std::span<std::byte> to) const;

  int descriptor_;
  std::filesystem::path path_;
  std::pair<std::uint64_t, std::time_t> stamp_;
};

#if __has_include(<sys/mman.h>)

inline std::shared_ptr<const settled_file> settled_file::of(std::FILE* open, std::filesystem::path path) {
  const int descriptor = ::fcntl(::fileno(open), F_DUPFD_CLOEXEC, 0);  // NOLINT(*-vararg)
  if (descriptor < 0) return nullptr;
  auto made = std::make_shared<const settled_file>(descriptor, std::move(path));
  return made->size() > 0 && made->stamp_.second < std::time(nullptr) - 2 ? made : nullptr;
}

inline settled_file::~settled_file() { ::close(descriptor_); }

inline settled_file::mapping settled_file::map() const {
  void* const start = ::mmap(nullptr, size(), PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<const std::byte*>(start), [start, bytes = size()](const std::byte*) { ::munmap(start, bytes); }};
}

inline std::pair<std::uint64_t, std::time_t> settled_file::stamp() const {
  struct ::stat facts{};
  if (::fstat(descriptor_, &facts) != 0) return {};
  return {facts.st_size, facts.st_mtime};
}

inline bool settled_file::read_all(std::uint64_t offset, std::span<std::byte> to) const {
  while (!to.empty()) {
    const ::ssize_t count = ::pread(descriptor_, to.data(), to.size(), static_cast<::off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    to = to.subspan(static_cast<std::size_t>(count));
    offset += static_cast<std::uint64_t>(count);
  }
  return true;
}

#else

inline std::shared_ptr<const settled_file> settled_file::of(std::FILE*, std::filesystem::path) { return nullptr; }
inline settled_file::~settled_file() = default;
inline settled_file::mapping settled_file::map() const { return nullptr; }
inline std::pair<std::uint64_t, std::time_t> settled_file::stamp() const { return {}; }
inline bool settled_file::read_all(std::uint64_t, std::span<std::byte>) const { return false; }

#endif

}  // namespace quiver::detail::inline QUIVER_ISA
