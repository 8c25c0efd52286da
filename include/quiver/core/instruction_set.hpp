#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <type_traits>
#include <utility>

#include <quiver/core/platform.hpp>

namespace quiver {

/// What x86-64 processors add to the baseline. Each has all that those before it have.
// NOLINTNEXTLINE(*-enum-initial-value): `widest` is an alias
enum class instruction_set : std::uint8_t {
  baseline,          ///< and any other architecture
  avx2,              ///< -march=x86-64-v3
  avx512,            ///< -march=x86-64-v4
  avx512_with_vnni,  ///< and -mavx512vnni
  avx512_with_bf16,  ///< and -mavx512bf16
  widest = avx512_with_bf16,
};

QUIVER_PER_ISA constexpr std::string_view name_of(instruction_set set) {
  return std::array{"baseline", "avx2", "avx512", "avx512_with_vnni",
                    "avx512_with_bf16"}[static_cast<std::size_t>(set)];
}

/// The widest that this processor has, and whose registers the operating system saves.
QUIVER_PER_ISA inline instruction_set supported_instruction_set() {
#if defined(__x86_64__)
  // NOLINTBEGIN(*-implicit-bool-conversion): these give int under one compiler, and bool under the other
  __builtin_cpu_init();  // the caller may be a static initialiser
  if (!__builtin_cpu_supports("x86-64-v3")) return instruction_set::baseline;
  if (!__builtin_cpu_supports("x86-64-v4")) return instruction_set::avx2;
  if (!__builtin_cpu_supports("avx512vnni")) return instruction_set::avx512;
  return __builtin_cpu_supports("avx512bf16") ? instruction_set::avx512_with_bf16 : instruction_set::avx512_with_vnni;
  // NOLINTEND(*-implicit-bool-conversion)
#else
  return instruction_set::baseline;
#endif
}

/// Of `baseline` and the `others`, such as functions of units with their own -march, the one for the widest set that is
/// supported and is not beyond `cap`.
template <class T>
QUIVER_PER_ISA T pick_for_processor(T baseline,
                                    std::initializer_list<std::pair<instruction_set, std::type_identity_t<T>>> others,
                                    instruction_set cap = instruction_set::widest) {
  const instruction_set supported = supported_instruction_set();
  const T* best = &baseline;
  instruction_set reached = instruction_set::baseline;
  for (const auto& [set, choice] : others) {
    if (set <= reached || set > supported || set > cap) continue;
    reached = set;
    best = &choice;
  }
  return *best;
}

}  // namespace quiver

namespace quiver::detail::inline QUIVER_ISA {

/// The widest that this unit's kernels use.
#if defined(__AVX512BF16__) && defined(__AVX512VNNI__)
inline constexpr instruction_set own_instruction_set = instruction_set::avx512_with_bf16;
#elif defined(__AVX512VNNI__)
inline constexpr instruction_set own_instruction_set = instruction_set::avx512_with_vnni;
#elif defined(__AVX512F__)
inline constexpr instruction_set own_instruction_set = instruction_set::avx512;
#elif defined(__AVX2__) && defined(__FMA__)
inline constexpr instruction_set own_instruction_set = instruction_set::avx2;
#else
inline constexpr instruction_set own_instruction_set = instruction_set::baseline;
#endif

}  // namespace quiver::detail::inline QUIVER_ISA
