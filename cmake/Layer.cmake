# What every target shares.
add_library(gradus_options INTERFACE)
target_include_directories(gradus_options INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(gradus_options SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
# Without contraction the reference kernels give the same bits on every processor. Clang takes libstdc++ 12's own
# `stable_sort` for a use of something deprecated.
target_compile_options(gradus_options INTERFACE -Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers
                                                -Wno-deprecated-declarations -ffp-contract=off)
target_link_libraries(gradus_options INTERFACE LLVMSupport Threads::Threads)

# Parsing the libraries' headers is most of the time that a file takes to compile, so it is done once for each of two sets.
set(GRADUS_SUPPORT_HEADERS
    <chrono> <cmath> <deque> <functional> <map> <numeric> <set> <variant> <llvm/ADT/DenseSet.h> <llvm/ADT/SetVector.h>
    <llvm/ADT/StringExtras.h> <llvm/ADT/StringSet.h> <llvm/ADT/simple_ilist.h> <llvm/Support/Error.h>
    <llvm/Support/FormatVariadic.h>)
function(gradus_headers name)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(${name} PRIVATE gradus_options)
  target_precompile_headers(${name} PRIVATE ${GRADUS_SUPPORT_HEADERS} ${ARGN})
endfunction()
gradus_headers(gradus_support_headers)
gradus_headers(gradus_emitter_headers <llvm/IR/IRBuilder.h> <llvm/IR/Module.h>)

# gradus_layer(NAME [RECURSE] [EMITS_CODE] [USES target...]) makes the current folder the library gradus_NAME.
function(gradus_layer name)
  cmake_parse_arguments(ARG "RECURSE;EMITS_CODE" "" "USES" ${ARGN})
  if(ARG_RECURSE)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  else()
    file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  endif()
  add_library(gradus_${name} STATIC ${sources})
  target_link_libraries(gradus_${name} PUBLIC gradus_options ${ARG_USES})
  if(ARG_EMITS_CODE)
    target_precompile_headers(gradus_${name} REUSE_FROM gradus_emitter_headers)
  else()
    target_precompile_headers(gradus_${name} REUSE_FROM gradus_support_headers)
  endif()
endfunction()
