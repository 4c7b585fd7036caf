#include "interpreter/runtime/ThreadChoice.h"

namespace gradus::runtime {

constexpr int64_t Millisecond = 1'000'000;
/// A timed stretch is long enough for the threads to wake and for the data to reach them.
constexpr int64_t TimedDuration = Millisecond, MinRuns = 4;
/// A longer run has enough work for all its threads.
constexpr int64_t MaxShortRun = Millisecond;
/// A rest is so much longer than the time that its trial has lost.
constexpr int64_t MinRest = 50 * Millisecond, RestPerLoss = 400;

int64_t ThreadChoice::nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 * Millisecond + now.tv_nsec;
}

void ThreadChoice::record(int64_t duration) {
  quickest = runs++ ? min(quickest, duration) : duration;
  timeLeft -= duration;
  if (timeLeft > 0 || runs < MinRuns)
    return;
  if (stretch == Rest)
    begin(Baseline, TimedDuration);
  else if (stretch == Trial)
    endTrial();
  else if (quickest > MaxShortRun && halvings == 0)
    begin(Rest, MinRest);
  else
    beginTrial();
}

void ThreadChoice::begin(Stretch next, int64_t duration) {
  stretch = next;
  timeLeft = duration;
  runs = 0;
}

/// Goes on in the direction of a trial that has paid, and else turns round.
void ThreadChoice::beginTrial() {
  triesFewer = halvings == 0 || (triesFewer && threads() > 1);
  baseline = quickest;
  begin(Trial, TimedDuration);
}

void ThreadChoice::endTrial() {
  constexpr double RequiredShare = 0.95;
  if (quickest < RequiredShare * baseline)
    halvings = triedHalvings();
  else
    triesFewer = !triesFewer;
  begin(Rest, max(MinRest, RestPerLoss * runs * (quickest - baseline)));
}

} // namespace gradus::runtime
