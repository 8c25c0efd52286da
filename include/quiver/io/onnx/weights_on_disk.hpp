#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include <quiver/io/settled_file.hpp>
#include <quiver/runtime/postponed.hpp>

namespace quiver::detail::inline QUIVER_ISA::rt::onnx_file {

/// Leaves a model's large tensors in their files until a plan needs them. Each of its functions gives an absent datum
/// for a tensor that must be read now.
class weights_on_disk {
 public:
  weights_on_disk() = default;

  /// `start` is where the model's own file is mapped.
  weights_on_disk(std::shared_ptr<const settled_file> model, const void* start)
      : model_(std::move(model)), start_(static_cast<const char*>(start)) {}

  /// `raw` is a part of the mapping.
  [[nodiscard]] datum in_model(const tensor_type& type, std::string_view raw) const {
    return model_ && is_worth_it(type) ? at(model_, static_cast<std::uint64_t>(raw.data() - start_), type) : datum{};
  }

  datum elsewhere(const tensor_type& type, std::FILE* open, const std::filesystem::path& path, std::uint64_t offset) {
    constexpr std::size_t most_open_files = 16;
    if (!model_ || !is_worth_it(type) || (others_.size() == most_open_files && !others_.contains(path))) return {};
    std::shared_ptr<const settled_file>& file = others_[path];
    if (!file) file = settled_file::of(open, path);
    return file ? at(file, offset, type) : datum{};
  }

 private:
  /// Bools are tidied as they are read.
  static bool is_worth_it(const tensor_type& type) {
    return type.bytes() >= (index{64} << 10) && type.dtype != dtype::boolean;
  }

  static datum at(const std::shared_ptr<const settled_file>& file, std::uint64_t offset, const tensor_type& type) {
    return postponed::constant(type, [file, offset](std::span<std::byte> to) { return file->read(offset, to); });
  }

  std::shared_ptr<const settled_file> model_;
  const char* start_ = nullptr;
  std::map<std::filesystem::path, std::shared_ptr<const settled_file>> others_;
};

}  // namespace quiver::detail::inline QUIVER_ISA::rt::onnx_file
