#pragma once

#include "train/Model.h"
#include "train/StepGraph.h"

#include "llvm/ADT/StringSet.h"

namespace gradus {

/// The model and the steps' own state, held by a backend, and the way from there into files. Every failure throws a
/// `Diagnostic`.
class RunState {
public:
  /// What the model has of the steps' state is only offered.
  RunState(Backend &backend, Model model);

  /// Sets a tensor of the steps' state, or keeps it until a step declares it. A checkpoint holds it either way.
  void offer(const std::string &name, Tensor tensor);
  void withdrawOffers() { offered.clear(); }
  /// Refuses the checkpoint `resumedFrom` if `steps` need a tensor that it did not have.
  void requireOffered(ArrayRef<StepGraph> steps, StringRef resumedFrom) const;
  /// Adds the state that `steps` declare: as it was offered, else with its initial value.
  void declare(ArrayRef<StepGraph> steps);

  /// A copy, also of what is offered; no tensor if there is none.
  Tensor find(StringRef name) const;
  /// Replaces a parameter or a buffer, and its master weights.
  void replace(const std::string &name, Tensor tensor);
  /// Lets the next programs choose the tensors' layouts anew. No program may be using them.
  void forgetLayouts(Backend &backend);

  State &tensors() const { return *state; }
  const std::set<std::string> &buffers() const { return bufferNames; }
  const std::map<std::string, Type> &tensorTypes() const { return types; }
  const Metadata &fileMetadata() const { return metadata; }
  bool mustStayFinite(StringRef name) const { return written.contains(name) && !begunInfinite.contains(name); }

  /// Parameters and buffers. Like `saveAll`, refuses to write what training has made non-finite.
  void saveModel(StringRef path, int64_t step) const;
  /// With the steps' state and `extra` metadata.
  void saveAll(StringRef path, int64_t step, Metadata extra) const;

private:
  void add(const std::string &name, Tensor tensor);
  void save(StringRef path, int64_t step, std::vector<TensorHeader> chosen, const Metadata &metadata) const;

  std::unique_ptr<State> state;
  std::map<std::string, Type> types;
  std::map<std::string, Tensor, std::less<>> offered;
  std::set<std::string> bufferNames;
  Metadata metadata;
  /// A buffer such as a running maximum may begin infinite.
  llvm::StringSet<> begunInfinite;
  llvm::StringSet<> written;
};

} // namespace gradus
