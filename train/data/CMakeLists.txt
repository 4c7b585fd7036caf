gradus_layer(data USES gradus_files gradus_passes)
