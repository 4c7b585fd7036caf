#pragma once

#include "interpreter/Backend.h"
#include "interpreter/reference/Walker.h"

#include <chrono>

namespace gradus {

/// Adds up the time of a program's kernels, on one thread.
class Profiler {
public:
  using Clock = std::chrono::steady_clock;

  /// Times its own lifetime; without a profiler it does nothing.
  class Timer {
  public:
    Timer(Profiler *profiler, size_t kernel)
        : profiler(profiler), kernel(kernel), start(profiler ? Clock::now() : Clock::time_point()) {}
    ~Timer() {
      if (profiler)
        profiler->record(kernel, start);
    }

  private:
    Profiler *profiler;
    size_t kernel;
    Clock::time_point start;
  };

  /// Gives the kernel's number.
  size_t add(KernelProfile kernel);
  /// Runs a node on its reference kernel, timed; empty for a node that computes nothing.
  Walker::Runner timedReference(const Node &node, bool isFallback);
  void beginRun();
  /// In the order in which the last run reached them. All of a kernel's time within one run counts as one call.
  std::vector<KernelProfile> kernels() const;

private:
  void record(size_t kernel, Clock::time_point start);

  std::vector<KernelProfile> profiles;
  std::vector<int64_t> lastRuns;
  int64_t runs = 0;
  Clock::time_point runStart;
};

} // namespace gradus
