#include "api/Boundary.h"

#include "train/files/TensorFile.h"

#include "llvm/Support/ErrorHandling.h"

namespace gradus {

/// LLVM would end the process. It is the library's own copy, so a host that has LLVM too sees no change.
static bool makeFatalErrorsThrow() {
  llvm::install_fatal_error_handler([](void *, const char *reason, bool) {
    throw Diagnostic({}, gradus::format("LLVM has failed, which is a fault in Gradus: {0}", reason));
  });
  llvm::install_bad_alloc_error_handler([](void *, const char *, bool) { throw std::bad_alloc(); });
  return true;
}

[[maybe_unused]] static const bool DoFatalErrorsThrow = makeFatalErrorsThrow();

Visit::Visit() : plainLocale(newlocale(LC_ALL_MASK, "C", nullptr)), hostLocale(uselocale(plainLocale)) {
  std::fegetenv(&hostModes);
  std::fesetenv(FE_DFL_ENV);
}

Visit::~Visit() {
  std::fesetenv(&hostModes);
  uselocale(hostLocale);
  freelocale(plainLocale);
}

void enterLibrary(function_ref<void()> work) {
  Visit visit;
  if (Error failure = guarded(work))
    throw api::Error(llvm::toString(std::move(failure)));
}

const api::Graph::Impl &contentsOf(const api::Graph &graph) {
  if (!graph.impl)
    throwIf(error("the graph is empty: it must come from Graph::load or Graph::parse"));
  return *graph.impl;
}

Tensor borrow(const api::TensorView &view) {
  ArrayRef<int64_t> sizes(view.sizes.data(), view.sizes.size());
  auto refuse = [&](const std::string &cause) {
    throwIf(error("{0} {1}", view.name.empty() ? "a tensor" : gradus::format("the tensor '{0}'", view.name), cause));
  };
  std::optional<DType> dtype = dtypeOfCode(static_cast<int64_t>(view.dtype));
  if (!dtype)
    refuse(gradus::format("has the unknown element type {0}", static_cast<int>(view.dtype)));
  if (sizes.size() > MaxRank)
    refuse(gradus::format("has {0} axes, and the limit is {1}", sizes.size(), MaxRank));
  std::optional<int64_t> count = checkedProduct(sizes);
  if (!count)
    refuse(gradus::format("cannot have the sizes {0}", toString(sizes)));
  if (*count == 0)
    return {*dtype, sizes};
  if (!view.data)
    refuse("has elements, but its data is null");
  // An owner without a count, which costs nothing to copy.
  return {*dtype, sizes, static_cast<std::byte *>(const_cast<void *>(view.data)), {std::shared_ptr<void>(), view.data}};
}

std::map<std::string, Tensor> borrowAll(std::span<const api::TensorView> views) {
  std::map<std::string, Tensor> tensors;
  for (const api::TensorView &view : views) {
    if (view.name.empty())
      throwIf(error("tensor {0} has no name", &view - views.data()));
    Tensor tensor = borrow(view);
    auto [entry, isNew] = tensors.try_emplace(std::string(view.name), isAligned(tensor) ? tensor : tensor.clone());
    if (!isNew && !(entry->second == tensor))
      throwIf(error("two tensors have the name '{0}'", view.name));
  }
  return tensors;
}

api::Tensor handOver(std::string name, Tensor tensor) {
  auto owner = std::make_shared<Tensor>(tensor.isExclusive() ? std::move(tensor) : tensor.clone());
  return {std::move(name), static_cast<api::DType>(owner->dtype()), owner->sizes().vec(),
          std::shared_ptr<void>(owner, owner->data()), static_cast<size_t>(owner->byteCount())};
}

std::vector<api::Tensor> handOverOutputs(std::vector<Tensor> outputs) {
  std::vector<api::Tensor> named;
  for (Tensor &output : outputs)
    named.push_back(handOver(gradus::format("output.{0}", named.size()), std::move(output)));
  return named;
}

} // namespace gradus
