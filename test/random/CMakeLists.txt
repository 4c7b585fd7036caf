# Optimised, unlike the unit tests: a long run spends much of its time here.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(Main|[A-Za-z]+Test)\\.cpp$")
add_library(gradus_random STATIC ${sources})
target_link_libraries(gradus_random PUBLIC gradus_train)
add_executable(gradus-random Main.cpp)
target_link_libraries(gradus-random PRIVATE gradus_random gradus_tool_support)
foreach(target gradus_random gradus-random)
  target_precompile_headers(${target} REUSE_FROM gradus_support_headers)
  target_compile_options(${target} PRIVATE -fPIC) # As the headers were compiled.
endforeach()

add_test(NAME random-passes COMMAND gradus-random passes 0-499)
add_test(NAME random-cpu COMMAND gradus-random cpu 0-49)
add_test(NAME random-ranks COMMAND gradus-random ranks 0-99)
set_tests_properties(random-cpu random-ranks PROPERTIES ENVIRONMENT GRADUS_CACHE_DIR=${PROJECT_BINARY_DIR}/test/kernels)
