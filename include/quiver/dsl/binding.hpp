#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include <quiver/actors/described.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/core/tensor.hpp>
#include <quiver/dsl/complaint.hpp>

// Ties each of `run`'s arguments to a graph's input or output.

namespace quiver::detail::inline QUIVER_ISA {

/// What every binding has.
struct binding {
  static constexpr bool given = false;  ///< whether the run may move from it
  void* data = nullptr;
  index size = 0;  ///< in elements
  index bytes = 0;

  [[nodiscard]] QUIVER_INLINE void* address() const { return data; }

  /// What is wrong with the argument, or null. The first bounded argument sets `length`.
  QUIVER_INLINE static const char* check(index& /*length*/) { return nullptr; }

  /// The output actor calls it when the run has succeeded.
  QUIVER_INLINE static void finish() {}
};

QUIVER_INLINE void* unqualified(const void* address) {
  return const_cast<void*>(address);  // NOLINT(*-const-cast): the plan writes to no input
}

template <bool Given>
struct object_binding : binding {
  static constexpr bool given = Given;
};

template <class T>
struct small_input : binding {
  static constexpr bool given = true;
  T copy;
  bool fits = true;

  QUIVER_INLINE void* address() { return static_cast<void*>(std::addressof(copy)); }
  QUIVER_INLINE const char* check(index& /*length*/) const { return fits ? nullptr : "a number out of its range"; }
};

template <class T, class Target>
struct small_output : binding {
  Target& target;  // NOLINT(*-ref-data-members)
  union {
    T made;
  };

  QUIVER_INLINE explicit small_output(Target& to) : target(to) {}  // NOLINT(*-member-init)
  QUIVER_INLINE void* address() { return std::addressof(made); }
  QUIVER_INLINE void finish() { target = static_cast<Target>(std::move(made)); }
};

template <class T>
struct tensor_binding : binding {
  const char* layout_fault = nullptr;

  /// An empty range may have no address, and an actor's operand must have one.
  [[nodiscard]] QUIVER_INLINE void* address() const {
    static constexpr element_of<T> no_element{};
    return T::shape.bounded() && data == nullptr ? unqualified(&no_element) : data;
  }

  QUIVER_INLINE const char* check(index& length) const {
    if (layout_fault != nullptr) return layout_fault;
    if constexpr (T::shape.bounded()) {
      constexpr index row = T::shape.size() / -T::shape[0];
      if (size > T::shape.size()) return "too many";
      if (size % row != 0) return "not a whole number of rows";
      if (length >= 0 && length != size / row) return "another length than the first bounded input's";
      length = size / row;
    } else if (size != T::shape.size()) {
      return size < T::shape.size() ? "too few" : "too many";
    }
    return data == nullptr && size > 0 ? "at a null pointer" : nullptr;
  }
};

template <class Argument>
concept eigen_dense = requires(Argument& m) {
  m.data();
  m.rowStride();
  Argument::IsRowMajor;
};

template <class Argument>
concept contiguous = requires(Argument& range) {
  std::data(range);
  std::size(range);
};

/// The number of elements that the argument's type has, or -1 if only its value knows.
template <class Argument>
constexpr index static_size() {
  if constexpr (eigen_dense<Argument>) {
    return Argument::SizeAtCompileTime;
  } else if constexpr (numeric<Argument>) {
    return Argument::shape.size();
  } else if constexpr (requires(Argument& range) { std::span{range}; }) {
    return static_cast<index>(decltype(std::span{std::declval<Argument&>()})::extent);
  } else {
    return -1;
  }
}

/// Why such an argument can never stand for the tensor `T`, or null.
template <class T, bool Input, class Argument>
constexpr const char* tensor_misfit() {
  using plain = std::remove_cv_t<Argument>;
  if constexpr (!contiguous<Argument>) {
    return "pass a tensor, a std::span, a std::array, a std::vector, or an Eigen matrix or Map";
  } else {
    using pointee = std::remove_pointer_t<decltype(std::data(std::declval<Argument&>()))>;
    if (!std::is_same_v<std::remove_const_t<pointee>, element_of<T>>) return "the element types differ";
    if (!Input && std::is_const_v<pointee>) return "an output cannot be const";
    if constexpr (numeric<plain>) {
      shape own = plain::shape;
      if (T::shape.bounded() && own[0] > 0) own[0] = T::shape[0];
      if (own != T::shape) return "the shapes differ";
    } else if constexpr (eigen_dense<plain>) {
      if (!plain::IsRowMajor && plain::RowsAtCompileTime > 1 && plain::ColsAtCompileTime > 1)
        return "the matrix is column-major; use Eigen::RowMajor";
    }
    constexpr index size = static_size<plain>();
    return size > T::shape.size() || (size >= 0 && size < T::shape.size() && !T::shape.bounded()) ? "the sizes differ"
                                                                                                  : nullptr;
  }
}

template <class T>
QUIVER_INLINE tensor_binding<T> bind_tensor(auto& argument) {
  const auto size = static_cast<index>(std::size(argument));
  tensor_binding<T> bound{{unqualified(std::data(argument)), size, size * index{sizeof(element_of<T>)}}};
  if constexpr (eigen_dense<std::remove_cvref_t<decltype(argument)>>) {
    const index rows = argument.rows();
    const index columns = argument.cols();
    if (size > 0 && ((columns > 1 && argument.colStride() != 1) || (rows > 1 && argument.rowStride() != columns))) {
      bound.layout_fault = "not dense and row-major";
    } else if (rows > 1 && columns > 1 && (T::rank == 1 || columns != T::shape[T::rank - 1])) {
      bound.layout_fault = "in rows of another length";
    }
  }
  return bound;
}

template <class T, bool Input, class Argument>
constexpr const char* misfit() {
  using plain = std::remove_cvref_t<Argument>;
  constexpr bool writable = std::is_lvalue_reference_v<Argument> && !std::is_const_v<std::remove_reference_t<Argument>>;
  if constexpr (std::is_reference_v<T>) {
    return std::is_convertible_v<std::remove_reference_t<Argument>*, std::remove_reference_t<T>*> ? nullptr
                                                                                                  : "the types differ";
  } else if constexpr (value_type_of<T>.is_tensor() && (Input || writable || !numeric<plain>)) {
    return tensor_misfit<T, Input, std::remove_reference_t<Argument>>();
  } else if constexpr (!Input && !writable) {
    return "an output must be a variable, and not const";
  } else if constexpr (element<T> && element<plain>) {
    const bool widens = Input && (std::is_floating_point_v<T> || std::is_integral_v<plain>);
    return dtype_of<T> == dtype_of<plain> || widens ? nullptr : "the types differ";
  } else {
    return std::is_same_v<T, plain> ? nullptr : "the types differ";
  }
}

/// Ties argument `Number` of a call to an input or an output. One that can never fit does not compile.
template <class T, bool Input, int Number, class Argument>
QUIVER_INLINE auto bind(Argument&& argument) {
  if constexpr (constexpr const char* fault = misfit<T, Input, Argument>(); fault != nullptr) {
    complain<words<"run: argument ", Number + 1, " is for the ", Input ? phrase{"input "} : phrase{"output "},
                   value_type_of<T>, ": ", phrase{std::string_view{fault}}>>();
    return binding{};
  } else if constexpr (value_type_of<T>.is_tensor()) {
    return bind_tensor<T>(argument);
  } else if constexpr (!value_type_of<T>.small()) {
    const std::remove_reference_t<T>& object = argument;
    constexpr bool given = !std::is_lvalue_reference_v<Argument> && !std::is_const_v<Argument>;
    return object_binding<given>{{unqualified(std::addressof(object)), 1, sizeof object}};
  } else if constexpr (Input && std::is_integral_v<T>) {
    return small_input<T>{{.size = -1}, static_cast<T>(argument), std::cmp_equal(+argument, +static_cast<T>(argument))};
  } else if constexpr (Input) {
    return small_input<T>{{}, static_cast<T>(std::forward<Argument>(argument))};
  } else {
    return small_output<T, std::remove_reference_t<Argument>>{argument};
  }
}

QUIVER_INLINE bool overlap(const binding& a, const binding& b, bool unless_identical) {
  const auto first = reinterpret_cast<std::uintptr_t>(a.data);
  const auto second = reinterpret_cast<std::uintptr_t>(b.data);
  return first < second + static_cast<std::uintptr_t>(b.bytes) &&
         second < first + static_cast<std::uintptr_t>(a.bytes) && !(unless_identical && first == second);
}

}  // namespace quiver::detail::inline QUIVER_ISA
