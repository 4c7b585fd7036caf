gradus_layer(reference USES gradus_passes gradus_cache)
