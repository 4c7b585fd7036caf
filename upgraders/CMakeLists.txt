gradus_layer(upgraders USES gradus_ir)
