#pragma once

#include <cstddef>
#include <span>

// The assembler copies a file into a program far faster than a compiler reads its bytes as numbers.

// NOLINTBEGIN(*-macro-usage, *-macro-parentheses, *-avoid-c-arrays)
#if defined(__APPLE__)
#define QUIVER_DETAIL_SECTION(name) "__TEXT,__const"
#define QUIVER_DETAIL_LABEL(name) ".globl " name "\n.weak_definition " name "\n" name ":\n"
#else
#define QUIVER_DETAIL_SECTION(name) ".rodata." name ",\"aG\",%progbits," name ",comdat"
#define QUIVER_DETAIL_LABEL(name) ".weak " name "\n.hidden " name "\n" name ":\n"
#endif

/// At namespace scope, defines `name()`, which gives a file's bytes. The program has them once, however many of its
/// units say this. The path is a string literal, and counts from the folder in which the compiler runs.
// clang-format off
#define QUIVER_EMBED_FILE(name, path)                                                                   \
  inline std::span<const std::byte> name() {                                                            \
    extern const std::byte name##_begin[] asm(#name "_begin");                                          \
    extern const std::byte name##_end[] asm(#name "_end");                                              \
    return {name##_begin, name##_end};                                                                  \
  }                                                                                                     \
  asm(".ifndef " #name "_begin\n.pushsection " QUIVER_DETAIL_SECTION(#name) "\n"                        \
      QUIVER_DETAIL_LABEL(#name "_begin") ".incbin \"" path "\"\n" QUIVER_DETAIL_LABEL(#name "_end")    \
      ".popsection\n.endif")
// clang-format on
// NOLINTEND(*-macro-usage, *-macro-parentheses, *-avoid-c-arrays)
