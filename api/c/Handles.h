#pragma once

#include "include/gradus/gradus.h"
#include "include/gradus/gradus.hpp"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <algorithm>

// The C interface is written over the public C++ one alone.

struct GradusGraph {
  gradus::api::Graph graph;
};

namespace gradus::c {

/// The body of each function that can fail: no exception gets past it.
GradusError *attempt(llvm::function_ref<void()> work) noexcept;

/// Throws an `api::Error` in the form of the others.
[[noreturn]] void refuse(const std::string &cause);

/// `name` is the argument's, for the error.
template <class T> T &need(T *pointer, const char *name) {
  if (!pointer)
    refuse(std::string("the argument '") + name + "' is NULL");
  return *pointer;
}

inline std::string needText(const char *text, const char *name) { return &need(text, name); }

/// Stores what `make` gives in `*result`, or null if it fails.
template <class T, class Make> GradusError *produce(T **result, Make make) noexcept {
  return attempt([&] {
    need(result, "result") = nullptr;
    *result = make();
  });
}

std::string bytesOf(const char *text, size_t size);
api::Options optionsOf(GradusOptions options);
llvm::SmallVector<api::TensorView, 8> viewsOf(const GradusTensor *tensors, size_t count);
GradusTensors *handleOf(std::vector<api::Tensor> tensors);

// These give one block for `gradusFree`.
void *allocate(size_t bytes);
char *copyOut(const std::string &text);
char **copyOut(const std::vector<std::string> &texts);

} // namespace gradus::c
