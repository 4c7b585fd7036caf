#include "tools/opt/Reduce.h"

#include "ir/Printer.h"
#include "passes/Shrink.h"
#include "train/files/AtomicFile.h"

#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Program.h"

namespace gradus {

std::unique_ptr<Graph> reduceWith(const Graph &graph, StringRef command) {
  llvm::SmallString<128> path;
  if (std::error_code failure = llvm::sys::fs::createTemporaryFile("gradus-reduce", "ir", path))
    throwIf(error("cannot create a temporary file: {0}", failure.message()));
  llvm::FileRemover remover(path);
  auto statusFor = [&](const Graph &candidate) {
    throwIf(writeFileAtomically(path, [&](raw_ostream &out) { print(candidate, out); }));
    // An empty name is the null device.
    return llvm::sys::ExecuteAndWait("/bin/sh", {"sh", "-c", command, "sh", path}, std::nullopt, {"", "", ""});
  };
  if (int status = statusFor(graph))
    throwIf(error("the command of --reduce must exit 0 for the graph as given, but exits {0}", status));
  return shrink(graph, [&](const Graph &candidate) { return statusFor(candidate) == 0; });
}

} // namespace gradus
