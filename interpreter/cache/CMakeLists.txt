gradus_layer(cache USES gradus_ir)
# Keys hold this hash of the linked code.
target_link_options(gradus_cache INTERFACE LINKER:--build-id=sha1)
