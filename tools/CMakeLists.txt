add_subdirectory(common)

function(gradus_tool name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(gradus-${name} ${sources} ${PROJECT_SOURCE_DIR}/api/OldGlibc.cpp)
  add_executable(Gradus::gradus-${name} ALIAS gradus-${name})
  target_precompile_headers(gradus-${name} REUSE_FROM gradus_support_headers)
  target_compile_options(gradus-${name} PRIVATE -fPIC) # As the headers were compiled.
  target_link_libraries(gradus-${name} PRIVATE gradus_tool_support ${ARGN})
  target_link_options(gradus-${name} PRIVATE LINKER:--gc-sections LINKER:--as-needed)
endfunction()

gradus_tool(opt gradus_pipeline)
gradus_tool(run gradus)
gradus_tool(train gradus)
# Not a part of the library, whose start-up would pay for the other architecture's code generator.
if(TARGET gradus_bundle)
  gradus_tool(bundle gradus_bundle)
endif()
