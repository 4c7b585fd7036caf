# What every target shares.
add_library(gradus_options INTERFACE)
target_include_directories(gradus_options INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(gradus_options SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
# Without contraction the reference kernels give the same bits on every processor.
target_compile_options(gradus_options INTERFACE -Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers
                                                -ffp-contract=off)
target_link_libraries(gradus_options INTERFACE LLVMSupport Threads::Threads)

# gradus_layer(NAME [RECURSE] [USES target...]) makes the current folder the library gradus_NAME.
function(gradus_layer name)
  cmake_parse_arguments(ARG "RECURSE" "" "USES" ${ARGN})
  if(ARG_RECURSE)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  else()
    file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  endif()
  if(NOT sources)
    add_library(gradus_${name} INTERFACE)
    target_link_libraries(gradus_${name} INTERFACE gradus_options ${ARG_USES})
    return()
  endif()
  add_library(gradus_${name} STATIC ${sources})
  target_link_libraries(gradus_${name} PUBLIC gradus_options ${ARG_USES})
endfunction()
