#include "interpreter/Backend.h"

#include "interpreter/cpu/CpuBackend.h"
#include "interpreter/cuda/CudaBackend.h"
#include "interpreter/reference/ReferenceBackend.h"

#include "llvm/ADT/StringExtras.h"

namespace gradus {
namespace {

struct BackendEntry {
  StringRef name;
  Expected<std::unique_ptr<Backend>> (*create)(const BackendOptions &);
};

constexpr BackendEntry Backends[] = {
    {"cpu", createCpuBackend},
    {"cuda", createCudaBackend},
    {"reference", createReferenceBackend},
};

} // namespace

Expected<std::unique_ptr<Backend>> createBackend(StringRef name, const BackendOptions &options) {
  SmallVector<StringRef> names;
  for (const BackendEntry &entry : Backends) {
    if (entry.name == name)
      return entry.create(options);
    names.push_back(entry.name);
  }
  return error("there is no backend '{0}'; this build has: {1}", name, llvm::join(names, ", "));
}

} // namespace gradus
