# Shared by the source tree and the installed package.

include("${CMAKE_CURRENT_LIST_DIR}/quiver-kernels.cmake")

# Defines quiver::runtime, a library that holds the runtime scheduler and every operator, so that a project compiles
# them once. It is built only if something links it, and needs the same -march as that. The name of the target that
# takes options is quiver_runtime.
function(quiver_define_runtime)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/quiver_runtime")
  set(floats float double)
  set(integers bool std::int8_t std::int16_t std::int32_t std::int64_t std::uint8_t std::uint16_t std::uint32_t
               std::uint64_t)

  set(units scheduler onnx_operators)
  set(scheduler "#include <quiver/runtime/scheduler.hpp>\n")
  set(onnx_operators "#include <quiver/io/onnx/operators/every_operator.hpp>\n")
  foreach(group IN ITEMS floats integers)
    foreach(set IN ITEMS elementwise movement reduction product)
      string(PREPEND ${group}_kernels "#include <quiver/runtime/${set}_kernels.hpp>\n")
      foreach(type IN LISTS ${group})
        string(APPEND ${group}_kernels "template void quiver::runtime::add_${set}_kernels<${type}>(registry&);\n")
      endforeach()
    endforeach()
    list(APPEND units ${group}_kernels)
  endforeach()

  find_path(QUIVER_PROTOZERO_DIR protozero/pbf_reader.hpp DOC "The folder that has protozero/, for reading ONNX")
  if(QUIVER_PROTOZERO_DIR)
    set(onnx_loader "#include <quiver/io/onnx/loader.hpp>\n")
    list(APPEND units onnx_loader)
    # protozero reports a damaged file by throwing. No exception leaves the unit, so the rest of a program needs none.
    set_source_files_properties("${folder}/onnx_loader.cpp" PROPERTIES COMPILE_OPTIONS -fexceptions)
  else()
    message(STATUS "quiver::runtime cannot read ONNX files: it needs protozero (Debian's libprotozero-dev)")
  endif()

  foreach(unit IN LISTS units)
    file(CONFIGURE OUTPUT "${folder}/${unit}.cpp" CONTENT "${${unit}}" @ONLY)
    list(APPEND sources "${folder}/${unit}.cpp")
  endforeach()
  add_library(quiver_runtime STATIC EXCLUDE_FROM_ALL ${sources})
  add_library(quiver::runtime ALIAS quiver_runtime)
  target_link_libraries(quiver_runtime PUBLIC quiver::quiver)
  if(QUIVER_PROTOZERO_DIR)
    target_include_directories(quiver_runtime SYSTEM PRIVATE "${QUIVER_PROTOZERO_DIR}")
  endif()
  target_compile_definitions(quiver_runtime PUBLIC QUIVER_COMPILED_RUNTIME)
  set_target_properties(quiver_runtime PROPERTIES POSITION_INDEPENDENT_CODE ON)
  quiver_carry_kernels("${folder}")
endfunction()
