gradus_layer(ir RECURSE)
