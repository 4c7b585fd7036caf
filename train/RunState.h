#pragma once

#include "train/Model.h"

#include "llvm/ADT/StringSet.h"

namespace gradus {

/// The model and the steps' own state, held by a backend, and the way from there into files. Every failure throws a
/// `Diagnostic`.
class RunState {
public:
  /// Takes the model's tensors, and gives the state that `steps` declare its initial values where the model has none.
  /// A model from `resumedFrom` must have them all.
  RunState(Backend &backend, Model model, ArrayRef<std::unique_ptr<Graph>> steps, StringRef resumedFrom);

  State &tensors() const { return *state; }
  const std::set<std::string> &buffers() const { return bufferNames; }

  /// Parameters and buffers. Like `saveAll`, refuses to write what training has made non-finite.
  void saveModel(StringRef path, int64_t step) const;
  /// With the steps' state and `extra` metadata.
  void saveAll(StringRef path, int64_t step, Metadata extra) const;

private:
  void add(const std::string &name, Tensor tensor);
  void save(StringRef path, int64_t step, std::vector<TensorHeader> chosen, const Metadata &metadata) const;

  std::unique_ptr<State> state;
  std::vector<TensorHeader> headers;
  std::set<std::string> bufferNames;
  Metadata metadata;
  llvm::StringSet<> mustStayFinite;
};

} // namespace gradus
