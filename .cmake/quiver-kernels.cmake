# Shared by the source tree and the installed package.
#
# The runtime's kernels for a wider instruction set are one object, which is sealed. Its code and its tables become
# local, so the linker can never give its copy of an inline function to other code, and its static initialisers go. So
# none of it runs until its one entry is called.

# Seals `object`, as `sealed`.
if(CMAKE_SCRIPT_MODE_FILE)
  cmake_minimum_required(VERSION 3.25)
  function(quiver_objdump listing file)
    execute_process(COMMAND "${objdump}" -h -t "${file}" OUTPUT_VARIABLE ${listing} COMMAND_ERROR_IS_FATAL ANY)
    return(PROPAGATE ${listing})
  endfunction()

  # Unoptimised, Eigen's empty tags have initialisers. No other variable may need one.
  quiver_objdump(before "${object}")
  string(REGEX MATCHALL " l +O \\.bss[^\n]*" variables "${before}")
  list(FILTER variables EXCLUDE REGEX " _ZN5Eigen")
  if(variables AND before MATCHES " \\.(init_array|ctors)")
    message(FATAL_ERROR "${object} has static initialisers, which cannot be kept, and these variables: ${variables}")
  endif()

  # Inline variables that start as zeros stay shared. One is the table by which std::atomic wakes the pool's threads.
  string(REGEX MATCHALL " w +O? \\.t?bss[^\n]*" kept "${before}")
  list(TRANSFORM kept REPLACE "^.* ([^ ]+)$" "--keep-global-symbol=\\1")
  # Of the section groups that have one name, the linker would keep one, even with local symbols.
  execute_process(COMMAND "${objcopy}" -R .group -R .init_array* -R .fini_array* -R .ctors* -R .dtors*
                          --keep-global-symbol=${entry} ${kept} "${object}" "${sealed}"
                  COMMAND_ERROR_IS_FATAL ANY)

  quiver_objdump(after "${sealed}")
  string(REGEX MATCHALL "\n[0-9a-f]+ ([gu].| w)[^\n]*|\n +[0-9]+ \\.(group|init_array|ctors)" open "${after}")
  list(FILTER open EXCLUDE REGEX " (\\*UND\\*|\\.t?bss)")
  if(NOT open MATCHES "^[^;]* ${entry}$")
    file(REMOVE "${sealed}")
    message(FATAL_ERROR "${objcopy} should leave only ${entry} open to the linker, and left: ${open}")
  endif()
  return()
endif()

# Adds the kernels for each of QUIVER_INSTRUCTION_SETS to quiver_runtime, with their sources in `folder`.
function(quiver_carry_kernels folder)
  set(QUIVER_INSTRUCTION_SETS "" CACHE STRING
      "Those of avx2, avx512, avx512_with_vnni and avx512_with_bf16 for which quiver::runtime also has kernels")
  if(NOT QUIVER_INSTRUCTION_SETS)
    return()
  endif()
  if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|amd64" OR NOT CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
    message(FATAL_ERROR "QUIVER_INSTRUCTION_SETS is for x86-64, with ELF objects")
  endif()
  set(flags_avx2 -march=x86-64-v3)
  set(flags_avx512 -march=x86-64-v4)
  set(flags_avx512_with_vnni ${flags_avx512} -mavx512vnni)
  set(flags_avx512_with_bf16 ${flags_avx512_with_vnni} -mavx512bf16)

  set(entries "")
  set(choices "")
  foreach(set IN LISTS QUIVER_INSTRUCTION_SETS)
    if(NOT DEFINED flags_${set})
      message(FATAL_ERROR "QUIVER_INSTRUCTION_SETS has '${set}', and takes only avx2, avx512, avx512_with_vnni and "
                          "avx512_with_bf16")
    endif()
    set(entry quiver_add_${set}_kernels)
    string(APPEND entries "extern \"C\" void ${entry}(void* registry);\n")
    string(APPEND choices "{instruction_set::${set}, {instruction_set::${set}, ${entry}}}, ")
    file(CONFIGURE OUTPUT "${folder}/${set}_kernels.cpp" @ONLY CONTENT [[
#include <quiver/runtime/elementwise_kernels.hpp>
#include <quiver/runtime/movement_kernels.hpp>
#include <quiver/runtime/product_kernels.hpp>
#include <quiver/runtime/reduction_kernels.hpp>

static_assert(quiver::detail::own_instruction_set >= quiver::instruction_set::@set@);

extern "C" void @entry@(void* registry) {
  auto& to = *static_cast<quiver::runtime::registry*>(registry);
  quiver::runtime::add_kernels<float>(to);
  quiver::runtime::add_product_kernels<std::uint8_t>(to);
}
]])
    add_library(quiver_${set}_kernels OBJECT EXCLUDE_FROM_ALL "${folder}/${set}_kernels.cpp")
    target_link_libraries(quiver_${set}_kernels PRIVATE quiver::quiver)
    target_compile_definitions(quiver_${set}_kernels PRIVATE $<TARGET_PROPERTY:quiver_runtime,COMPILE_DEFINITIONS>)
    target_compile_options(quiver_${set}_kernels PRIVATE $<TARGET_PROPERTY:quiver_runtime,COMPILE_OPTIONS>)
    set_target_properties(quiver_${set}_kernels PROPERTIES POSITION_INDEPENDENT_CODE ON)
    # A source's options come last. Sanitizers add initialisers, and the other two make symbols that cannot be local.
    set_source_files_properties("${folder}/${set}_kernels.cpp" PROPERTIES COMPILE_OPTIONS
                                "${flags_${set}};-fno-sanitize=all;-fno-lto;$<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>")

    set(object "$<TARGET_OBJECTS:quiver_${set}_kernels>")
    set(sealed "${folder}/carried_${set}_$<CONFIG>.o")
    add_custom_command(OUTPUT "${sealed}" VERBATIM
                       COMMAND "${CMAKE_COMMAND}" "-Dobject=${object}" "-Dsealed=${sealed}" -Dentry=${entry}
                               "-Dobjcopy=${CMAKE_OBJCOPY}" "-Dobjdump=${CMAKE_OBJDUMP}"
                               -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
                       DEPENDS quiver_${set}_kernels "${object}" "${CMAKE_CURRENT_FUNCTION_LIST_FILE}")
    target_sources(quiver_runtime PRIVATE "${sealed}")
  endforeach()

  file(CONFIGURE OUTPUT "${folder}/carried_kernels.cpp" @ONLY CONTENT [[
#include <quiver/runtime/carried_kernels.hpp>

@entries@
auto quiver::detail::rt::widest_carried_kernels(instruction_set cap) -> carried_kernels {
  return pick_for_processor(carried_kernels{}, {@choices@}, cap);
}
]])
  target_sources(quiver_runtime PRIVATE "${folder}/carried_kernels.cpp")
  target_compile_definitions(quiver_runtime PUBLIC QUIVER_CARRIES_KERNELS)
endfunction()
