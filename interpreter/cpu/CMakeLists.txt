llvm_map_components_to_libnames(llvm_libraries orcjit nativecodegen)
gradus_layer(cpu EMITS_CODE USES gradus_codegen gradus_reference gradus_runtime ${llvm_libraries})

# Cached kernels are keyed by the sources that emit them, so that no edit can meet stale machine code.
file(GLOB emitter_sources *.cpp *.h ../codegen/*.cpp ../codegen/*.h ../runtime/Kernel.h ../../passes/kernels/Index.*
                          ../../passes/kernels/Loops.* ../../passes/kernels/SharedPacking.*
                          ../../passes/kernels/Stage.* ../../passes/kernels/Target.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${emitter_sources})
set(emitter_hash "")
foreach(source IN LISTS emitter_sources)
  file(READ ${source} text)
  string(SHA1 emitter_hash "${emitter_hash}${text}")
endforeach()
set_source_files_properties(Jit.cpp PROPERTIES COMPILE_DEFINITIONS GRADUS_EMITTER_HASH="${emitter_hash}")
