#pragma once

#include "test/random/Generator.h"
#include "test/random/Job.h"

namespace gradus::test {

/// All that a seed decides: the kind of program, what is done with it, and on what.
struct Trial {
  enum class Subject : uint8_t {
    Passes, ///< The text round trip and each pass, on the reference kernels.
    Cpu,
  };
  enum class Work : uint8_t { Forward, Gradient, Training };

  Trial(Subject subject, uint64_t seed);

  struct Verdict {
    enum Kind : uint8_t { Agrees, CannotRun, Differs, Crashes } kind;
    std::string message;
  };
  /// Runs in a process of its own, so that a crash or a hang is one more verdict.
  Verdict judge(const std::string &text) const;
  std::string describe() const;

  Subject subject;
  Work work;
  ProgramOptions program;
  StepOptions step;
  StringRef tiles;
  unsigned threads;
};

} // namespace gradus::test
