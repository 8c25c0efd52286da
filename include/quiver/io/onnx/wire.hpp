#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include <fmt/format.h>
#include <protozero/types.hpp>

#include <quiver/core/error.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/core/result.hpp>

#if QUIVER_EXCEPTIONS
#include <protozero/pbf_reader.hpp>
#endif

// Protobuf's wire format. protozero reports damage by throwing, and no exception leaves this file.

namespace quiver::detail::inline QUIVER_ISA::rt::onnx_file {

/// The first thing found wrong. After it every message reads as empty, so callers need not check at each step.
class faults {
 public:
  explicit operator bool() const { return first_.has_value(); }

  void note(error cause) {
    if (!first_) first_ = std::move(cause);
  }

  template <class... Arguments>
  QUIVER_COLD void note(errc code, fmt::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
    if (!first_) first_ = make_error<Arguments...>(code, pattern, arguments...);
  }

  template <class... Arguments>
  void invalid(fmt::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
    note<Arguments...>(errc::invalid_file, pattern, arguments...);
  }

  /// Says what was being read, unless a place within that is named already.
  QUIVER_COLD void locate(std::string_view place) {
    if (first_ && !std::exchange(located_, true)) first_ = make_error(first_->code(), "{}: {}", place, first_->cause());
  }

  template <class T>
  [[nodiscard]] result<T> or_value(T value) const {
    return first_ ? result<T>{*first_} : result<T>{std::move(value)};
  }

 private:
  std::optional<error> first_;
  bool located_ = false;
};

/// A running total with a limit.
class allowance {
 public:
  allowance(std::int64_t limit, std::string_view unit) : limit_(limit), unit_(unit) {}

  /// Returns whether all is still well.
  bool spend(std::int64_t amount, faults& log) {
    if (amount > limit_ - spent_)
      log.note(errc::limit_exceeded, "the model is beyond the limit of {} {}", limit_, unit_);
    spent_ += log ? 0 : amount;
    return !log;
  }

 private:
  std::int64_t limit_;
  std::string_view unit_;
  std::int64_t spent_ = 0;
};

/// Steps through the fields of one message, which an error calls `what`.
class fields {
  using wire = protozero::pbf_wire_type;

 public:
  fields(std::string_view message, const char* what, faults& log) : rest_(message), what_(what), log_(log) {}

  bool next() { return !log_ && !rest_.empty() && take_field(); }

  [[nodiscard]] std::uint32_t tag() const { return tag_; }

  /// A string's bytes, or a message's.
  std::string_view text() { return expect(wire::length_delimited) ? bytes_ : std::string_view{}; }

  std::int64_t integer() { return expect(wire::varint) ? take_integer() : 0; }

  /// Visits the one or more integers that this occurrence of a repeated field has.
  void integers(const auto& visit) {
    if (type_ != wire::length_delimited) expect(wire::varint);
    while (!bytes_.empty() && !log_) visit(take_integer());
  }

  /// Likewise, the bytes of floats or doubles.
  std::string_view numbers(std::size_t width) {
    if (type_ == wire::length_delimited && bytes_.size() % width == 0) return bytes_;
    return expect(width == 4 ? wire::fixed32 : wire::fixed64) ? bytes_ : std::string_view{};
  }

 private:
  bool expect(wire wanted) {
    if (type_ != wanted) log_.invalid("it is damaged: field {} of {} has the wrong encoding", tag_, what_);
    return type_ == wanted;
  }

#if QUIVER_EXCEPTIONS
  bool guarded(const auto& read) try { return read(), true; } catch (const protozero::end_of_buffer_exception&) {
    return log_.invalid("it is truncated or damaged: {} ends in the middle of a field", what_), false;
  } catch (const protozero::exception&) {
    return log_.invalid("it is damaged: {} has bytes that are no protobuf field", what_), false;
  }

  bool take_field() {
    return guarded([&] {
      protozero::pbf_reader reader{rest_.data(), rest_.size()};
      reader.next();
      tag_ = reader.tag();
      type_ = reader.wire_type();
      const char* first = reader.data().data();
      type_ == wire::length_delimited ? void(first = reader.get_view().data()) : reader.skip();
      bytes_ = {first, reader.data().data()};
      rest_.remove_prefix(rest_.size() - reader.length());
    });
  }

  std::int64_t take_integer() {
    const char* next = bytes_.data();
    std::uint64_t bits = 0;
    guarded([&] { bits = protozero::decode_varint(&next, bytes_.data() + bytes_.size()); });
    bytes_.remove_prefix(static_cast<std::size_t>(next - bytes_.data()));
    return static_cast<std::int64_t>(bits);
  }
#else
  bool take_field() {
    return log_.note({errc::unsupported, "without exceptions, reading ONNX needs the library quiver::runtime"}), false;
  }
  static std::int64_t take_integer() { return 0; }
#endif

  std::string_view rest_;
  const char* what_;
  faults& log_;  // NOLINT(*-ref-data-members)
  std::uint32_t tag_ = 0;
  wire type_ = wire::unknown;
  std::string_view bytes_;
};

}  // namespace quiver::detail::inline QUIVER_ISA::rt::onnx_file
