gradus_layer(runtime)
