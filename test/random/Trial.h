#pragma once

#include "test/random/Generator.h"
#include "test/random/Job.h"
#include "test/random/Paths.h"

namespace gradus::test {

struct Verdict {
  enum Kind : uint8_t { Agrees, CannotRun, Differs, Crashes } kind;
  std::string message;
  PathSet paths;

  bool isFailure() const { return kind == Differs || kind == Crashes; }
};

/// All that a seed decides: the kind of program, what is done with it, and on what.
struct Trial {
  enum class Subject : uint8_t {
    Passes, ///< The text round trip and each pass, on the reference kernels.
    Cpu,    ///< At 1, 2 and 5 threads.
    Ranks,  ///< Shared out among 2 to 4 ranks, on the reference and, for a quarter of the seeds, on the CPU.
  };
  enum class Work : uint8_t { Forward, Gradient, Training };

  Trial(Subject subject, uint64_t seed);

  Verdict judge(const std::string &text) const;
  std::string describe() const;

  Subject subject;
  Work work;
  ProgramOptions program;
  StepOptions step;
  StringRef tiles;
  /// Whether the CPU backend also runs with tiles of the two other widths.
  bool takesEveryWidth = false;
  /// What the passes plan for.
  unsigned threads;
  int64_t ranks = 1;
  bool ranksUseCpu = false;
};

} // namespace gradus::test
