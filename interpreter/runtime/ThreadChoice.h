#pragma once

#include "interpreter/runtime/Support.h"

namespace gradus::runtime {

/// Finds how many of its threads a short program is fastest on, by trying half or twice as many now and then.
///
/// The compiler cannot know that. It depends on how far apart the cores are, which a host may change at any time, and
/// on whether the threads fall asleep between two runs.
class ThreadChoice {
public:
  explicit ThreadChoice(unsigned planned = 1) : planned(planned) {}

  /// Times `run`, which takes the number of threads, and gives its result.
  template <class Run> auto time(const Run &run) {
    if (planned == 1)
      return run(1);
    int64_t start = nanoseconds();
    auto result = run(threads());
    record(nanoseconds() - start);
    return result;
  }

  /// For the next run.
  unsigned threads() const { return ((planned - 1) >> (stretch == Trial ? triedHalvings() : halvings)) + 1; }
  /// Takes the nanoseconds of a run on `threads()`.
  void record(int64_t duration);

private:
  /// A sequence of runs. `Baseline` times the chosen number just before `Trial` times another.
  enum Stretch { Rest, Baseline, Trial };

  static int64_t nanoseconds();
  int triedHalvings() const { return halvings + (triesFewer ? 1 : -1); }
  void begin(Stretch next, int64_t duration);
  void beginTrial();
  void endTrial();

  unsigned planned;
  int halvings = 0;
  bool triesFewer = true;
  Stretch stretch = Rest;
  int64_t timeLeft = 0, runs = 0;
  /// The quickest run of this stretch and of the last baseline. Others wake threads, move data or are interrupted.
  int64_t quickest = 0, baseline = 0;
};

} // namespace gradus::runtime
