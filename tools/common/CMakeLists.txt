gradus_layer(tool_support USES gradus_ir)
target_compile_definitions(gradus_tool_support PRIVATE GRADUS_VERSION="${PROJECT_VERSION}")
