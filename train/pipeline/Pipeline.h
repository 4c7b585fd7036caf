#pragma once

#include "passes/PassRunner.h"
#include "train/pipeline/PassTable.h"
#include "upgraders/Registry.h"

namespace gradus {

/// The options that the built-in passes read.
FlagList pipelineFlags();
PassTable builtinPasses();

/// Runs passes by name, and before each whatever it needs. Every failure throws a `Diagnostic`.
class Pipeline {
public:
  explicit Pipeline(const api::Options &options);

  void run(Graph &graph, ArrayRef<std::string> names, PassRunner &runner) const;
  /// Null if there is no such pass.
  const PassEntry *find(StringRef name) const;

private:
  Flags flags;
  Bindings bindings;

public:
  UpgraderRegistry upgraders;
  PassTable passes = builtinPasses();
};

} // namespace gradus
