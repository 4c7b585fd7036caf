gradus_layer(codegen EMITS_CODE USES gradus_passes LLVMCore LLVMAnalysis)
