find_package(GTest REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/stand-in/|/test/(api|fuzz|random)/[^/]*$|/api/Inputs/")
add_subdirectory(api)
file(GLOB random_tests CONFIGURE_DEPENDS random/*Test.cpp)
add_subdirectory(random)
add_subdirectory(fuzz EXCLUDE_FROM_ALL)
add_subdirectory(interpreter/cuda/stand-in)
add_executable(gradus-unit-tests ${sources} ${random_tests})
llvm_map_components_to_libnames(other_processors x86codegen aarch64codegen)
target_link_libraries(gradus-unit-tests PRIVATE gradus_random GTest::gtest_main ${other_processors})
target_precompile_headers(gradus-unit-tests PRIVATE ${GRADUS_SUPPORT_HEADERS} <gtest/gtest.h>)
# The time goes into the libraries, so optimising the tests themselves only slows the build.
target_compile_options(gradus-unit-tests PRIVATE -O0)
add_test(NAME unit COMMAND gradus-unit-tests --gtest_brief=1)

add_test(NAME lit COMMAND Python3::Interpreter ${LLVM_INSTALL_PREFIX}/build/utils/lit/lit.py -sv --no-progress-bar
                          -Dbuild=${PROJECT_BINARY_DIR} -Dllvm_tools=${LLVM_TOOLS_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(unit lit PROPERTIES ENVIRONMENT GRADUS_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/kernels)
