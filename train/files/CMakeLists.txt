find_package(ZLIB REQUIRED)
gradus_layer(files USES gradus_ir ZLIB::ZLIB)
