# One library, under the names of NVIDIA's four. With its folder in LD_LIBRARY_PATH, any program takes it for a GPU.

find_library(QUIVER_NVRTC NAMES libnvrtc.so.13 HINTS "${QUIVER_DIR_nvrtc_h}/.." PATH_SUFFIXES lib64 lib)
target_compile_definitions(test_cuda PRIVATE "QUIVER_CUDA_MOCK=\"${CMAKE_CURRENT_BINARY_DIR}\"")
if(NOT QUIVER_NVRTC)
  return()
endif()

add_library(cuda_mock MODULE blas.cpp dnn.cpp driver.cpp graphs.cpp kernels.cpp)
# One unit, as the headers take longer to compile than the sources do. It lies here, and is to be checked as a test is.
set_target_properties(cuda_mock PROPERTIES UNITY_BUILD ON)
configure_file("${PROJECT_SOURCE_DIR}/tests/.clang-tidy" .clang-tidy COPYONLY)
target_include_directories(cuda_mock PRIVATE "${PROJECT_SOURCE_DIR}/tests")
target_include_directories(cuda_mock SYSTEM PRIVATE "${QUIVER_DIR_cuda_h}" "${QUIVER_DIR_cudnn_h}")
target_compile_definitions(cuda_mock PRIVATE "REAL_NVRTC=\"${QUIVER_NVRTC}\"" "HOST_COMPILER=\"${CMAKE_CXX_COMPILER}\"")
# The sanitizers cannot follow its fibers.
target_compile_options(cuda_mock PRIVATE -O1 -Wall -Wextra -Wpedantic -fno-sanitize=all)
target_link_libraries(cuda_mock PRIVATE ${CMAKE_DL_LIBS})
foreach(name IN ITEMS libcuda.so.1 libnvrtc.so.13 libcublasLt.so.13 libcudnn.so.9)
  add_custom_command(TARGET cuda_mock POST_BUILD VERBATIM
                     COMMAND "${CMAKE_COMMAND}" -E create_symlink $<TARGET_FILE:cuda_mock> ${name})
endforeach()
add_dependencies(test_cuda cuda_mock)
