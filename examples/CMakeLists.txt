set(vad_libraries sndfile samplerate)
set(vad_pipeline_libraries ${vad_libraries})
set(phrase_tree_libraries runtime)
set(quiver_libraries runtime protozero)
set(search_libraries ${quiver_libraries} utf8proc)
set(static_kernel_libraries ${quiver_libraries})

quiver_list_programs(names "${CMAKE_CURRENT_SOURCE_DIR}")
foreach(name IN LISTS names)
  quiver_add_optional_program(example ${name} cli11 json ${${name}_libraries})
  set_property(TARGET example_${name} PROPERTY COMPILE_DEFINITIONS
               "QUIVER_EXAMPLE_DIR=\"${CMAKE_CURRENT_SOURCE_DIR}/${name}\"")
endforeach()
