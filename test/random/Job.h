#pragma once

#include "passes/kernels/Target.h"
#include "passes/step/StepOptions.h"
#include "test/random/GuardedRegion.h"
#include "test/random/Rounding.h"

namespace gradus::test {

/// Values for an input that depend only on its name, its type and `salt`, so that a graph's text is a whole test.
Tensor randomInput(StringRef name, const Type &type, uint64_t salt = 0);

/// Specialized graphs that take turns over one state.
struct Job {
  std::vector<std::shared_ptr<const Graph>> graphs;
  /// The same before `buildSteps` optimised them, which is what the judge runs; empty if they are not steps.
  std::vector<std::shared_ptr<const Graph>> plainGraphs;
  /// The graph of each run.
  Ints turns = {0};
  Observations initialState;
  /// Those that its sessions have made so far.
  std::shared_ptr<Observations> feeds = std::make_shared<Observations>();

  /// The weights, and what the graph writes to, are the state. Each of these throws a `Diagnostic`.
  static Job forward(const std::string &text, const MixedPrecisionOptions &precision = {});
  /// Also gives the gradient of the first result in every weight, and in some feeds.
  static Job gradient(const std::string &text, const MixedPrecisionOptions &precision = {});
  /// Three steps. The second is on a short batch, if the graph takes one.
  static Job training(const std::string &text, StepOptions options);
};

/// A job, compiled for one backend. Throws a `Diagnostic`.
class Session {
public:
  Session(const Job &job, std::unique_ptr<Backend> backend);

  /// Starts from the initial state, and gives each run's results and the final state. Each feed ends at a guard page.
  Observations play(uint64_t salt = 0);

  /// Runs the first graph with one index out of range. If that fails, gives the state after it.
  std::optional<Observations> stateAfterBadIndex();

private:
  void resetState();
  Expected<ArrayRef<Tensor>> run(int64_t turn, uint64_t salt, bool hasBadIndex = false);
  Observations readState() const;

  Job job;
  std::unique_ptr<Backend> backend;
  std::unique_ptr<State> state;
  std::vector<std::unique_ptr<Program>> programs;
};

/// A judge of the results of `Session::play`.
Judge judgeOf(const Job &job);
/// Makes the judge allow for the rounding of Winograd's convolutions, if the job has any on `target`; says whether so.
bool allowForWinograd(Judge &judge, const Job &job, const Target &target);

/// With so many threads, `cpuBackend` cuts the work up as it would for far larger tensors.
inline constexpr unsigned ThreadsWithTinyChunks = 5;

/// The CPU backend with the tiles that `GRADUS_CPU_TILES` would ask for, and guarded regions. `visit` gets each plan.
std::unique_ptr<Backend> cpuBackend(StringRef tiles, unsigned threads, const std::function<void(Plan &)> &visit = {});

inline constexpr StringRef TileSets[] = {"avx2", "avx512", "avx512-bf16", "amx", "neon"};

/// Runs a job on a backend, and describes how it differs from the reference or from itself; empty if it does not.
/// The first run's bits must be those in `bits`, unless that is empty, and are left there.
std::string findMismatch(const Job &job, Judge &judge, std::unique_ptr<Backend> backend, Observations &bits);
std::string findMismatch(const Job &job, Judge &judge, std::unique_ptr<Backend> backend);

} // namespace gradus::test
