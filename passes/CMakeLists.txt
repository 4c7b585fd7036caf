gradus_layer(passes RECURSE USES gradus_upgraders)
