add_subdirectory(files)
gradus_layer(train USES gradus_files gradus_interpreter)
