#pragma once

#include "interpreter/Backend.h"

#include <map>

// How far two correct runs may differ is measured, not guessed: the reference runs again with each rounded result moved
// by its operation's error bound, at random. What that does to each element, through cancellation, kinks and ties, is
// the element's tolerance.
namespace gradus::test {

using Observations = std::map<std::string, Tensor>;

/// Runs a graph's primitives on the reference kernels as they stand, with no pass but `decompose`. With `isNoisy`,
/// every run moves the results in another way.
std::unique_ptr<Backend> createLiteralBackend(bool isNoisy);

/// A way to compute some results.
struct Algorithm {
  Observations exact;
  /// Called only while some difference is not explained. It may throw a `Diagnostic`.
  std::function<Observations()> runNoisily;
  int noisyRuns = 0;
};

/// Compares results with those of an exact run.
class Judge {
public:
  explicit Judge(Algorithm reference) : algorithms{std::move(reference)} {}

  /// Also allows for the rounding of another algorithm, and for its NaN. What is expected stays as it was.
  void allowFor(Algorithm other);
  /// Describes a difference that rounding does not explain; empty if there is none.
  std::string findMismatch(const Observations &actual);
  const Observations &expected() const { return algorithms.front().exact; }

private:
  std::string firstMismatch(const Observations &actual) const;
  void widenSpreads(const Observations &exact, const Observations &noisy);

  std::vector<Algorithm> algorithms;
  /// For each element, the furthest that noise has moved it.
  std::map<std::string, std::vector<double>> spreads;
};

} // namespace gradus::test
