#pragma once

#include "train/SessionOptions.h"
#include "train/files/TensorFile.h"

#include <set>

namespace gradus {

/// The tensors that a run starts from. Every failure throws a `Diagnostic`.
struct Model {
  /// Parameters and buffers, and any of the step's own state (`StatePrefix`) that is to be taken over.
  std::map<std::string, Tensor> tensors;
  std::set<std::string> buffers;
  /// Of the user's files. It ties weights, so it is saved again.
  Metadata metadata;

  /// From `initGraph`, then `forkFrom`, then the files, then `given`: of two tensors with one name, the later wins.
  static Model load(const SessionOptions &options, Backend &backend, FileAccess access = FileAccess::Map,
                    const Model &given = {});

  Bindings bind(const llvm::StringMap<std::string> &settings) const;
  /// The names of the tensors that may be trained.
  std::vector<std::string> parameters() const;
};

/// Whether a tensor belongs to the step and not to the user's model.
bool isStepState(StringRef name);

/// Whether a graph's input is a tensor, or an optional one.
bool takesTensor(const Value &input);
/// The tensor inputs of `graph` that `model` does not supply, by their shortest names.
std::vector<std::string> batchInputsOf(const Graph &graph, const Bindings &model);

} // namespace gradus
