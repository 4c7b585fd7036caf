#include "bundle/Bitcode.h"

#define EMBED(name, file)                                                                                              \
  asm(".pushsection .rodata\n.balign 8\n" #name "Begin:\n.incbin \"" GRADUS_BITCODE_DIR "/" file "\"\n" #name          \
      "End:\n.popsection");                                                                                            \
  extern "C" [[gnu::visibility("hidden")]] const char name##Begin[], name##End[]

EMBED(gradusX86Runtime, "x86_64.bc");
EMBED(gradusArmRuntime, "aarch64.bc");

namespace gradus {

StringRef runtimeBitcode(llvm::Triple::ArchType architecture) {
  if (architecture == llvm::Triple::x86_64)
    return {gradusX86RuntimeBegin, static_cast<size_t>(gradusX86RuntimeEnd - gradusX86RuntimeBegin)};
  return {gradusArmRuntimeBegin, static_cast<size_t>(gradusArmRuntimeEnd - gradusArmRuntimeBegin)};
}

} // namespace gradus
