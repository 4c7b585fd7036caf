gradus_layer(codegen USES gradus_passes LLVMCore LLVMAnalysis)
