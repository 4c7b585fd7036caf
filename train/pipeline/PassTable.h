#pragma once

#include "passes/Specialize.h"
#include "train/options/Flags.h"

namespace gradus {

inline constexpr Flag GradFlag{"grad", "NAME,...",
                               "The inputs that --autodiff differentiates in (default: every floating one)"};
inline constexpr Flag ScheduleLengthFlag{"steps", "N", "The length of the run, for a cosine or polynomial schedule"};
inline constexpr Flag PlanThreadsFlag{"threads", "N", "The threads that --plan-memory plans for (default 1)"};
inline constexpr Flag RanksFlag{"ranks", "N", "The ranks that --share-batch shares among (default 2)"};
inline constexpr Flag BatchFlag{"batch", "NAME,...", "The inputs whose rows --share-batch shares out"};

struct PassContext {
  const Flags &flags;
  /// Those of `--inputs` and `--set`, with `useDeclaredTypes`.
  const Bindings &bindings;
};

/// A pass as `gradus-opt --NAME` runs it.
struct PassEntry {
  enum class Needs : uint8_t {
    Nothing,
    CurrentVersion, ///< The graph is upgraded first.
    Specialized,    ///< The graph is upgraded and specialized first, unless an earlier pass has done so.
  };

  std::string name;
  StringRef summary;
  Needs needs;
  std::function<Error(Graph &, const PassContext &)> run;
  bool leavesSpecialized = true;
};

using PassTable = std::vector<PassEntry>;

// The stages of the pipeline, in order.
void addFrontPasses(PassTable &table);
void addGradientPasses(PassTable &table);
void addStepPasses(PassTable &table);
void addKernelPasses(PassTable &table);

} // namespace gradus
