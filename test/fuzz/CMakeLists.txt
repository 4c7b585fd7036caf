# The whole build must have -fsanitize=fuzzer-no-link, as .ci/sanitize gives it. Other builds list these for clang-tidy.
add_library(gradus_fuzzing OBJECT Fuzzing.cpp)
target_link_libraries(gradus_fuzzing PUBLIC gradus_options)

function(gradus_fuzzer name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_executable(fuzz-${name} ${ARG_SOURCES})
  target_link_libraries(fuzz-${name} PRIVATE gradus_fuzzing ${ARG_USES})
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
endfunction()

gradus_fuzzer(graph SOURCES GraphFuzzer.cpp GraphMutator.cpp USES gradus_passes)
gradus_fuzzer(tensors SOURCES TensorFileFuzzer.cpp USES gradus_files)
# The static library's link would take over the sanitizer's own exit handlers, before that has started.
gradus_fuzzer(checkpoint SOURCES CheckpointFuzzer.cpp USES gradus gradus_train)
target_compile_definitions(fuzz-checkpoint PRIVATE FROZEN_RUN="${PROJECT_SOURCE_DIR}/test/train/Inputs/version-1")
