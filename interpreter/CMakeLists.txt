add_subdirectory(reference)
add_subdirectory(codegen)
add_subdirectory(cpu)
gradus_layer(interpreter USES gradus_reference gradus_cpu)
