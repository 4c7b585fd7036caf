llvm_map_components_to_libnames(llvm_libraries orcjit passes nativecodegen)
gradus_layer(cpu USES gradus_codegen gradus_reference ${llvm_libraries})
