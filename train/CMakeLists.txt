add_subdirectory(files)
add_subdirectory(data)
add_subdirectory(report)
gradus_layer(train USES gradus_data gradus_report gradus_interpreter)
