#pragma once

#include "bundle/Processor.h"
#include "train/TrainOptions.h"
#include "train/options/Flags.h"

namespace gradus {

/// What `docs/bundles.md` describes. Of a training's own options only those for the data's shapes and the run's length
/// are used.
struct BundleOptions : TrainOptions {
  Processor processor;
  std::string name;
  std::string objectPath;
  std::string headerPath;
  /// Whether the bundle holds the values of the files' tensors.
  bool embeds = true;
  Ints extraBatchSizes;
  /// Without it, those of the steps.
  std::optional<Ints> evaluationBatchSizes;
};

FlagList bundleFlags();
/// Reads the graphs too, and checks that the outputs can be written. Throws a `Diagnostic`.
BundleOptions readBundle(const Flags &flags, StringRef graphPath, std::optional<int64_t> opVersion);

} // namespace gradus
