#pragma once

// What depends on the compiler or the instruction set.

// An unoptimised build gains nothing by inlining, and compiles much sooner without it.
#if defined(__OPTIMIZE__)
#define QUIVER_INLINE [[gnu::always_inline]] inline
#define QUIVER_INLINE_LAMBDA __attribute__((always_inline))
// The entry to a numeric loop: compiled once for its shapes, with all that it calls inside it.
#define QUIVER_KERNEL [[gnu::noinline, gnu::flatten]]
#else
#define QUIVER_INLINE inline
#define QUIVER_INLINE_LAMBDA
#define QUIVER_KERNEL
#endif

#define QUIVER_NOINLINE [[gnu::noinline]]
#define QUIVER_COLD [[gnu::cold, gnu::noinline]]
#define QUIVER_MAY_ALIAS [[gnu::may_alias]]

// The runtime scheduler's heavy functions, which the CMake target quiver::runtime compiles once for a project.
#if defined(QUIVER_COMPILED_RUNTIME)
#define QUIVER_ONCE
#else
#define QUIVER_ONCE inline
#endif

#if defined(__cpp_exceptions)
#define QUIVER_EXCEPTIONS true
#else
#define QUIVER_EXCEPTIONS false
#endif

// Code lives in an inline namespace of this name, so that the linker never merges that of units built for different
// processors.
#if defined(__AVX512BF16__) && defined(__AVX512VNNI__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define QUIVER_ISA avx512_with_bf16
#define QUIVER_BFLOAT16_PRODUCTS
#elif defined(__AVX512VNNI__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define QUIVER_ISA avx512_with_vnni
#elif defined(__AVX512F__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define QUIVER_ISA avx512
#elif defined(__AVX512F__)
#define QUIVER_ISA avx512f
#elif defined(__AVXVNNI__) && defined(__FMA__)
#define QUIVER_ISA avx2_with_vnni
#elif defined(__AVX2__) && defined(__FMA__)
#define QUIVER_ISA avx2
#elif defined(__AVX2__)
#define QUIVER_ISA avx2_without_fma
#elif defined(__AVX__) && defined(__FMA__)
#define QUIVER_ISA avx_with_fma
#elif defined(__AVX__)
#define QUIVER_ISA avx
#elif defined(__SSE4_1__)
#define QUIVER_ISA sse4
#elif defined(__SSE2__)
#define QUIVER_ISA sse2
#elif defined(__ARM_NEON)
#define QUIVER_ISA neon
#else
#define QUIVER_ISA portable
#endif

// The types that such units pass to each other (errors, tensors, weights) stay outside it, and mark their functions so.
#define QUIVER_PER_ISA [[gnu::abi_tag(QUIVER_SPELL(QUIVER_ISA))]]
#define QUIVER_SPELL(name) QUIVER_QUOTE(name)
#define QUIVER_QUOTE(name) #name
