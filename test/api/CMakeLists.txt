# These link only the shared library, as a user's program does.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(gradus-api-tests ${sources})
target_link_libraries(gradus-api-tests PRIVATE gradus GTest::gtest_main)
target_compile_definitions(gradus-api-tests PRIVATE GRADUS_ROOT="${PROJECT_SOURCE_DIR}")
target_compile_options(gradus-api-tests PRIVATE -O0 -Wall -Wextra -Wno-missing-field-initializers)
target_precompile_headers(gradus-api-tests PRIVATE <filesystem> <thread> <gtest/gtest.h>)
add_test(NAME api COMMAND gradus-api-tests --gtest_brief=1)
set_tests_properties(api PROPERTIES ENVIRONMENT GRADUS_CACHE_DIR=${PROJECT_BINARY_DIR}/test/kernels)
