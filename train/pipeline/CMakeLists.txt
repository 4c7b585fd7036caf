gradus_layer(pipeline USES gradus_flags)
