#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include <quiver/core/any_tensor.hpp>
#include <quiver/core/file.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/core/result.hpp>
#include <quiver/core/text.hpp>
#include <quiver/exec/event.hpp>
#include <quiver/exec/non_finite.hpp>
#include <quiver/exec/open_firings.hpp>
#include <quiver/io/npy.hpp>

namespace quiver::inline QUIVER_ISA {

/// Ends a run, with `errc::stopped`, at the first kernel that makes a NaN or an infinity: its outputs hold one, and its
/// inputs held none. Any threads may use it at once. With no folder, it neither allocates nor locks.
class nan_check {
 public:
  nan_check() : nan_check(detail::observed_threads) {}

  /// Has room for the first `threads` that it sees. On others it cannot excuse a kernel by its inputs, and says so.
  explicit nan_check(int threads) : inputs_(threads) {}

  /// Also writes that kernel's tensors to `folder`, which it makes, as `step7-actor3-NAME-input0.npy`, `-output0.npy`
  /// and so on. It copies every kernel's inputs, since a kernel may overwrite them.
  explicit nan_check(std::filesystem::path folder, int threads = detail::observed_threads)
      : folder_(folder.empty() ? "." : std::move(folder)), inputs_(threads) {}

  void before(const event& firing) {
    const bool finite = !detail::first_non_finite(firing.tensors);
    inputs_.open(firing, {finite, finite && !folder_.empty() ? copies_of(firing.tensors) : copies{}});
  }

  result<> after(const event& firing) {
    const std::optional<inputs> seen = inputs_.close(firing);
    if (seen && !seen->finite) return {};
    const auto found = detail::first_non_finite(firing.tensors);
    if (!found) return {};

    const tensor_type& type = firing.tensors[found->tensor].type;
    detail::message_text cause;
    cause << "output " << found->tensor << " (" << type << ") has " << found->value;
    if (type.shape.rank > 0) cause << " at " << found->position;
    cause << (seen ? ", and its inputs were finite" : ", and there was no room to note its inputs");
    if (folder_.empty()) return error{errc::stopped, cause};

    const std::string stem = (folder_ / file_stem(firing)).string();
    result<> dumped = make_folder();
    if (dumped && seen) dumped = dump(stem + "-input", seen->kept);
    if (dumped) dumped = dump(stem + "-output", copies_of(firing.tensors));
    if (dumped) return detail::make_error(errc::stopped, "{}; its tensors are in {}-*.npy", cause.view(), stem);
    return detail::make_error(errc::stopped, "{}; dumping its tensors failed: {}", cause.view(),
                              dumped.error().cause());
  }

 private:
  using copies = std::vector<result<any_tensor>>;

  struct inputs {
    bool finite = false;
    copies kept;
  };

  static copies copies_of(std::span<const tensor_view> tensors) {
    copies all;
    for (const auto& [type, data] : tensors) {
      all.push_back(
          any_tensor::from_bytes(type, {static_cast<const std::byte*>(data), static_cast<std::size_t>(type.bytes())}));
    }
    return all;
  }

  /// Of the name it keeps a bounded start, and only what means nothing to a file system or a shell.
  static std::string file_stem(const event& firing) {
    std::string name{firing.name.substr(0, 64)};
    for (char& c : name) {
      if (!((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9'))) c = '_';
    }
    return fmt::format("step{}-actor{}-{}", firing.sequence, firing.actor, name);
  }

  result<> make_folder() const {
    std::error_code failure;
    create_directories(folder_, failure);
    if (failure) return detail::naming<void>(folder_, detail::cannot("make the folder", failure));
    return {};
  }

  static result<> dump(std::string_view stem, const copies& tensors) {
    for (std::size_t k = 0; k < tensors.size(); ++k) {
      if (!tensors[k]) return tensors[k].error();
      if (auto saved = save_npy(fmt::format("{}{}.npy", stem, k), *tensors[k]); !saved) return saved;
    }
    return {};
  }

  std::filesystem::path folder_;
  detail::open_firings<inputs> inputs_;
};

}  // namespace quiver::inline QUIVER_ISA
