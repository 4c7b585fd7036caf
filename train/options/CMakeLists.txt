gradus_layer(flags USES gradus_files gradus_passes)
