#include "train/PtxFiles.h"

#include "interpreter/cuda/CudaBackend.h"
#include "train/files/AtomicFile.h"

#include "llvm/Support/FileSystem.h"

namespace gradus {

std::string writePtx(StepGraph step, const StepShape &shape, const State &state, StringRef directory) {
  if (std::error_code failure = llvm::sys::fs::create_directories(directory))
    throwIf(error("cannot create {0}: {1}", directory, failure.message()));
  step.dropWritesToFeeds(state);
  std::string ptx = throwIf(compileToPtx(std::move(step.graph).take(), state));
  std::string path = gradus::format("{0}/{1}-{2}.ptx", directory,
                                    shape.microBatch == MicroBatch::Early ? "early-batch" : "step", shape.rows);
  throwIf(writeFileAtomically(path, [&](raw_ostream &out) { out << ptx; }));
  return path;
}

} // namespace gradus
