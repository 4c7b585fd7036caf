llvm_map_components_to_libnames(llvm_libraries nvptxcodegen linker bitreader ipo scalaropts)
gradus_layer(cuda EMITS_CODE USES gradus_cpu ${llvm_libraries} ${CMAKE_DL_LIBS})

# Cached PTX is keyed by the LLVM IR that it came from, and by the source that turns the one into the other.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Ptx.cpp)
file(SHA1 ${CMAKE_CURRENT_SOURCE_DIR}/Ptx.cpp ptx_hash)
set_source_files_properties(Ptx.cpp PROPERTIES COMPILE_DEFINITIONS GRADUS_PTX_HASH="${ptx_hash}")
