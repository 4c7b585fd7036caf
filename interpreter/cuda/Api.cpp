#include "interpreter/cuda/Api.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

#include <dlfcn.h>

namespace gradus::cuda {

Library::Library(StringRef title, ArrayRef<std::string> files) : title(title) {
  std::vector<std::string> reasons;
  for (const std::string &file : files) {
    handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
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

static std::string blasFile(int major) { return "libcublasLt.so." + std::to_string(major); }

BlasLt::BlasLt(int driverMajor) : Library("cuBLASLt", {blasFile(std::min(driverMajor, 13)), blasFile(12)}) {}

std::string BlasLt::describe(int status) const {
  return reinterpret_cast<const char *(*)(int)>(find("cublasLtGetStatusString"))(status);
}

Dnn::Dnn(int driverMajor) : Library("cuDNN 9", {"libcudnn.so.9"}) {
  auto *builtFor = reinterpret_cast<size_t (*)()>(find("cudnnGetCudartVersion"));
  Dl_info origin{};
  dladdr(reinterpret_cast<void *>(builtFor), &origin);
  for (StringRef part : {"graph", "ops", "cnn"}) {
    std::string file = gradus::format("libcudnn_{0}.so.9", part);
    Library loaded("all of cuDNN 9", {(llvm::sys::path::parent_path(origin.dli_fname) + "/" + file).str(), file});
  }
  int major = builtFor() / 1000;
  if (major > driverMajor)
    throwIf(error("the NVIDIA driver is too old: it supports CUDA {0}, and {1} was built for CUDA {2}", driverMajor,
                  origin.dli_fname, major));
  Library loaded("the cuBLASLt that cuDNN was built for", blasFile(major));
}

size_t Dnn::version() const { return reinterpret_cast<size_t (*)()>(find("cudnnGetVersion"))(); }

std::string Dnn::describe(int status) const {
  char detail[512] = {};
  reinterpret_cast<void (*)(char *, size_t)>(find("cudnnGetLastErrorString"))(detail, sizeof detail - 1);
  return gradus::format("{0}: {1}", reinterpret_cast<const char *(*)(int)>(find("cudnnGetErrorString"))(status),
                        StringRef(detail));
}

} // namespace gradus::cuda
