#include "interpreter/cuda/Api.h"

#include "llvm/ADT/StringExtras.h"

#include <dlfcn.h>

namespace gradus::cuda {

Library::Library(StringRef title, ArrayRef<const char *> files) : title(title) {
  std::vector<std::string> reasons;
  for (const char *file : files) {
    handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (handle)
      return;
    reasons.emplace_back(dlerror());
  }
  throwIf(error("the cuda backend needs {0}, which cannot be loaded: {1}", title, llvm::join(reasons, "; ")));
}

void *Library::find(const char *symbol) const {
  void *address = dlsym(handle, symbol);
  if (!address)
    throwIf(error("{0} is too old: it lacks {1}", title, symbol));
  return address;
}

void Library::check(int status, StringRef function) const {
  if (status)
    throwIf(error("{0} failed: {1} (status {2})", function, describe(status), status));
}

std::string Driver::describe(int status) const {
  const char *text = nullptr;
  return getErrorString.attempt(status, &text) ? "unknown error" : text;
}

std::string BlasLt::describe(int status) const {
  return reinterpret_cast<const char *(*)(int)>(find("cublasLtGetStatusString"))(status);
}

std::string Dnn::describe(int status) const {
  return reinterpret_cast<const char *(*)(int)>(find("cudnnGetErrorString"))(status);
}

} // namespace gradus::cuda
