#pragma once

#include "test/random/GuardPages.h"

namespace gradus {
class Region;
struct Plan;
} // namespace gradus

namespace gradus::test {

/// A region that runs as any other, except while a `GuardBuffers` exists.
std::unique_ptr<Region> makeGuardedRegion(Plan plan);

/// While one of these exists, this thread's guarded regions run with every buffer between guard pages: those of the
/// arena, each thread's, the tiles' scratch, the state, the constants, the feeds and the results. What a run has not
/// written yet is NaN. A write beside a buffer, or to one that is only read, fails the run.
class GuardBuffers {
public:
  explicit GuardBuffers(Edge edge);
  GuardBuffers(const GuardBuffers &) = delete;
  GuardBuffers &operator=(const GuardBuffers &) = delete;
  ~GuardBuffers();
};

} // namespace gradus::test
