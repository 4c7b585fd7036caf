gradus_layer(report USES gradus_files)
