gradus_layer(reference USES gradus_passes)
