#pragma once

#include "bundle/BundleOptions.h"
#include "train/StepGraph.h"
#include "train/data/Dataset.h"

namespace gradus {

/// The batches that a bundle takes: as `gradus-train` would cut them from the data if there is any, else as the graph
/// declares them. Every failure throws a `Diagnostic`.
class BatchShapes {
public:
  BatchShapes(const BundleOptions &options, const Bindings &model);

  /// The model and a batch.
  Bindings bind(int64_t rows) const;
  /// With `Dynamic` for the rows.
  Type typeOf(const StepOutline::Input &input) const;
  /// Adds notes where the data may be why the graph has refused a batch.
  void explain(Diagnostic &failure) const;

  /// The full batch first.
  Ints sizes;
  std::optional<int64_t> totalSteps;

private:
  void readDeclaredTypes(const BundleOptions &options);

  const Bindings &model;
  std::optional<Dataset> data;
  /// With `Dynamic` for the rows.
  llvm::StringMap<Type> declared;
};

} // namespace gradus
