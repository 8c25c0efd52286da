#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <quiver/core/format.hpp>
#include <quiver/io/onnx/external_data.hpp>
#include <quiver/io/onnx/limits.hpp>
#include <quiver/io/onnx/ports.hpp>
#include <quiver/io/onnx/weights_on_disk.hpp>
#include <quiver/runtime/datum.hpp>

namespace quiver::detail::inline QUIVER_ISA::rt::onnx_file {

struct named_tensor {
  std::string_view name;
  datum value;  ///< absent after a fault
};

/// Makes datums of ONNX's tensors. It allocates only once it knows that the elements are there.
class tensor_reader {
 public:
  /// With no folder, external data is refused.
  tensor_reader(std::filesystem::path folder, faults& log) : folder_(std::move(folder)), log_(log) {}

  /// `TensorProto`. With a `disk`, it may be `postponed`.
  named_tensor dense(std::string_view bytes, weights_on_disk* disk = nullptr) {
    named_tensor found;
    tensor_type type;
    std::int64_t code = 0;
    std::optional<std::string_view> raw;
    external_data elsewhere;
    bool is_external = false;
    for (fields f{bytes, "a tensor", log_}; f.next();) {
      switch (f.tag()) {
        case 1: add_extents(type.shape, f); break;
        case 2: code = f.integer(); break;
        case 3: log_.note({errc::unsupported, "a tensor in segments is not supported"}); break;
        case 8: found.name = f.text(); break;
        case 9: raw = f.text(); break;
        case 13: elsewhere.add_entry(f.text(), log_); break;
        case 14: is_external = f.integer() == 1; break;
        default: break;
      }
    }
    type.dtype = dtype_numbered(code, log_);
    if (check_size(type))
      found.value = is_external ? fetch(type, elsewhere, disk) : raw ? copy(type, *raw, disk) : decode(type, bytes);
    if (found.value.numeric() && type.dtype == dtype::boolean) {
      for (char& flag : bytes_of(found.value)) flag = flag == 0 ? '\0' : '\1';
    }
    return located(std::move(found));
  }

  /// `SparseTensorProto`, with zeros between its values.
  named_tensor sparse(std::string_view bytes) {
    named_tensor values;
    datum indices;
    tensor_type type;
    for (fields f{bytes, "a sparse tensor", log_}; f.next();) {
      if (f.tag() == 1) values = dense(f.text());
      if (f.tag() == 2) indices = dense(f.text()).value;
      if (f.tag() == 3) add_extents(type.shape, f);
    }
    type.dtype = values.value.type().dtype;
    const index count = values.value.type().shape[0];
    const bool flat = datum_access::has_type(indices, {dtype::int64, {count}});
    if (values.value.type().shape.rank != 1 ||
        (count > 0 && !flat && !datum_access::has_type(indices, {dtype::int64, {count, type.shape.rank}})))
      log_.invalid("a sparse tensor needs n values, and indices of int64[n] or int64[n, rank]");
    named_tensor found{values.name, check_size(type) && sparse_.spend(type.bytes(), log_) ? allocate(type) : datum{}};
    if (!log_)
      scatter(found.value, values.value, indices.elements<index>(), flat ? shape{type.shape.size()} : type.shape);
    return located(std::move(found));
  }

  /// `SequenceProto`
  datum sequence(std::string_view bytes) {
    std::vector<datum> items;
    for (fields f{bytes, "a sequence", log_}; f.next();) {
      if (f.tag() == 3) items.push_back(dense(f.text()).value);
      if (f.tag() > 3) log_.note({errc::unsupported, "a sequence can hold only dense tensors"});
    }
    return kept(datum::list(items));
  }

  /// `OptionalProto`
  datum optional(std::string_view bytes) {
    datum found;
    for (fields f{bytes, "an optional", log_}; f.next();) {
      if (f.tag() < 3) continue;
      if (f.tag() != 3 && f.tag() != 5)
        log_.note({errc::unsupported, "an optional can hold only a tensor or a sequence"});
      found = f.tag() == 3 ? dense(f.text()).value : sequence(f.text());
    }
    return found;
  }

  template <element T>
  datum of_list(const std::vector<T>& elements) {
    return copy({dtype_of<T>, {std::ssize(elements)}}, as_text(std::as_bytes(std::span{elements})));
  }

 private:
  static std::span<char> bytes_of(datum& one) {
    return {static_cast<char*>(datum_access::data(one)), static_cast<std::size_t>(one.type().bytes())};
  }

  named_tensor located(named_tensor found) {
    if (log_ && !found.name.empty()) log_.locate("the tensor " + in_quotes(found.name));
    return log_ ? named_tensor{} : std::move(found);
  }

  datum kept(result<datum> made) { return made ? *std::move(made) : (log_.note(made.error()), datum{}); }

  void add_extents(shape& to, fields& f) {
    f.integers([&](index extent) {
      if (extent < 0) log_.invalid("it has an extent of {}", extent);
      to.rank < max_rank ? to.push_back(extent) : too_many_axes(log_);
    });
  }

  bool check_size(const tensor_type& type) {
    if (!log_ && !is_storable(type)) log_.invalid("the size of a {} overflows", type);
    return !log_;
  }

  datum allocate(const tensor_type& type) {
    if (!total_.spend(type.bytes(), log_)) return {};
    return kept(or_no_memory(datum_access::tensor(nullptr, type), nullptr, "a tensor"));
  }

  datum counted(datum postponed) {
    return total_.spend(postponed.type().bytes(), log_) ? std::move(postponed) : datum{};
  }

  datum copy(const tensor_type& type, std::string_view raw, const weights_on_disk* disk = nullptr) {
    if (std::ssize(raw) != type.bytes())
      log_.invalid("a {} takes {} bytes, and it has {}", type, type.bytes(), raw.size());
    if (datum later = disk != nullptr && !log_ ? disk->in_model(type, raw) : datum{}; later.numeric())
      return counted(std::move(later));
    datum made = allocate(type);
    if (!log_) raw.copy(bytes_of(made).data(), raw.size());
    return made;
  }

  datum fetch(const tensor_type& type, const external_data& from, weights_on_disk* disk) {
    const auto count = static_cast<std::size_t>(type.bytes());
    const result<file_handle> file = from.open(folder_, count);
    if (!file) log_.note(file.error().code(), "external data {}: {}", in_quotes(from.location), file.error().cause());
    if (datum later = disk != nullptr && file ? disk->elsewhere(type, file->get(), folder_ / from.location, from.offset)
                                              : datum{};
        later.numeric())
      return counted(std::move(later));
    datum made = allocate(type);
    if (!log_ && std::fread(datum_access::data(made), 1, count, file->get()) != count)
      log_.note(errc::io_failed, "external data {}: cannot read it", in_quotes(from.location));
    return made;
  }

  /// The field of `TensorProto` that lists elements of this type.
  static std::uint32_t field_for(dtype type) {
    switch (type) {
      case dtype::float32: return 4;
      case dtype::int64: return 7;
      case dtype::float64: return 10;
      case dtype::uint32:
      case dtype::uint64: return 11;
      default: return 5;
    }
  }

  datum decode(const tensor_type& type, std::string_view message) {
    const auto width = static_cast<std::size_t>(size_of(type.dtype));
    datum made = type.shape.size() <= std::ssize(message) ? allocate(type) : datum{};  // each takes a byte at least
    const std::span<char> room = made.numeric() ? bytes_of(made) : std::span<char>{};
    std::size_t filled = 0;
    const auto put = [&](std::string_view some) {
      if (filled + some.size() <= room.size()) some.copy(room.data() + filled, some.size());
      filled += some.size();
    };
    for (fields f{message, "a tensor", log_}; f.next();) {
      if (f.tag() != field_for(type.dtype)) continue;
      const bool as_numbers = is_floating(type.dtype) && !is_short_float(type.dtype);  // those are listed by their bits
      as_numbers ? put(f.numbers(width))
                 : f.integers([&](index one) { put({reinterpret_cast<const char*>(&one), width}); });
    }
    if (std::cmp_not_equal(filled, type.bytes()))
      log_.invalid("a {} takes {} elements, and it has {}", type, type.shape.size(), filled / width);
    return made;
  }

  /// Each value has an index for each of `extents`.
  void scatter(datum& whole, datum& values, std::span<const index> indices, const shape& extents) {
    const int width = size_of(whole.type().dtype);
    const std::span<char> to = bytes_of(whole);
    const std::span<char> from = bytes_of(values);
    std::ranges::fill(to, 0);
    auto next = indices.begin();
    for (auto value = from.begin(); value != from.end(); value += width) {
      index position = 0;
      for (const index extent : extents) {
        if (*next < 0 || *next >= extent) return log_.invalid("the index {} is out of range for {}", *next, extent);
        position = (position * extent) + *next++;
      }
      std::copy_n(value, width, to.begin() + (position * width));
    }
  }

  std::filesystem::path folder_;
  faults& log_;  // NOLINT(*-ref-data-members)
  allowance total_{onnx_limits::constant_bytes, "bytes of constants"};
  allowance sparse_{onnx_limits::sparse_bytes, "bytes of sparse tensors, once they are dense"};
};

}  // namespace quiver::detail::inline QUIVER_ISA::rt::onnx_file
