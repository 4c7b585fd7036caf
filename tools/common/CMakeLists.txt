gradus_layer(tool_support USES gradus_files gradus_passes)
target_compile_definitions(gradus_tool_support PRIVATE GRADUS_VERSION="${PROJECT_VERSION}")
