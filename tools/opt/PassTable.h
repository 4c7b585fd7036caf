#pragma once

#include "passes/Specialize.h"

namespace gradus {

/// A pass as `gradus-opt --NAME` runs it.
struct PassEntry {
  enum class Needs : uint8_t {
    Nothing,
    CurrentVersion, ///< The graph is upgraded first.
    Specialized,    ///< The graph is upgraded and specialized first, unless an earlier pass has done so.
  };

  StringRef name;
  StringRef summary;
  Needs needs;
  /// The bindings are those of `--inputs` and `--set`, with `useDeclaredTypes`.
  std::function<Error(Graph &, const Bindings &)> run;
  bool leavesSpecialized = true;
};

using PassTable = std::vector<PassEntry>;

// The stages of the pipeline, in order.
void addFrontPasses(PassTable &table);
void addGradientPasses(PassTable &table);
void addStepPasses(PassTable &table);
void addKernelPasses(PassTable &table);

} // namespace gradus
