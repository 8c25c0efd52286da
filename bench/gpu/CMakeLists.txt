# What gpu.sh carries to a machine with a GPU.

add_executable(benchmark_gpu main.cpp)
set_target_properties(benchmark_gpu PROPERTIES OUTPUT_NAME gpu)
target_link_libraries(benchmark_gpu PRIVATE quiver_program quiver::runtime $<TARGET_NAME_IF_EXISTS:quiver::cuda>
                                            $<TARGET_NAME_IF_EXISTS:quiver::opencl>)
set(all benchmark_gpu benchmark_fusion)

if(TARGET quiver::cuda)
  add_library(benchmark_gpu_bridge MODULE bridge.cpp)
  set_target_properties(benchmark_gpu_bridge PROPERTIES OUTPUT_NAME bridge PREFIX "")
  target_link_libraries(benchmark_gpu_bridge PRIVATE quiver_program quiver::cuda)
  # PyTorch has an fmt and an Eigen of its own.
  target_link_options(benchmark_gpu_bridge PRIVATE LINKER:-Bsymbolic)
  list(APPEND all benchmark_gpu_bridge)
endif()

foreach(test IN ITEMS test_cuda test_opencl)
  if(TARGET ${test})
    list(APPEND all ${test})
  endif()
endforeach()
add_custom_target(gpu_programs DEPENDS ${all})
install(TARGETS ${all} RUNTIME DESTINATION . COMPONENT gpu EXCLUDE_FROM_ALL
                       LIBRARY DESTINATION . COMPONENT gpu EXCLUDE_FROM_ALL)
install(FILES ../gpu.sh against_pytorch.py networks.py DESTINATION . COMPONENT gpu EXCLUDE_FROM_ALL)
