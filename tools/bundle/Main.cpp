#include "bundle/Bundle.h"
#include "tools/common/Tool.h"

namespace gradus {

static constexpr const char *Overview = R"(Compiles a training step ahead of time, to an object file and a C header.

  gradus-bundle model.ir --params=initial.safetensors --optimizer=adamw -o model.o
  cc main.c model.o -lm -pthread

The step's options are those of gradus-train.
)";

static llvm::cl::opt<std::string> graphPath(llvm::cl::Positional, llvm::cl::Required, llvm::cl::desc("FILE"),
                                            llvm::cl::cat(toolOptions()));

} // namespace gradus

int main(int argc, char **argv) {
  using namespace gradus;
  FlagList known = bundleFlags();
  return runTool(argc, argv, Overview, known, [&](const CommandLine &line) {
    throwIf(writeBundle(readBundle({line.options, known, "a bundle"}, graphPath, line.opVersion)));
  });
}
