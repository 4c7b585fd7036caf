#pragma once

#include "passes/autodiff/Backward.h"

namespace gradus::differentiation {

/// The values that a loop carried into each of its trips.
///
/// If their sizes and a bound on the trips are known beforehand, the loop itself stores them. Else it only counts the
/// trips and notes the largest sizes, and a copy of it, at the builder, runs again and stores them.
class Tape {
public:
  Tape(Builder &builder, Node &loop);

  /// The number of trips that the loop made.
  Val trips() const { return tripCount; }
  /// The inputs of the loop's original body in the trip with this number.
  Vals inputsOf(Val trip) const;

private:
  std::optional<Dim> capacityBeforehand() const;
  void countTrips();
  std::vector<Dims> largestSizes();
  void record(Node &recorder, const Dim &maxTrips, ArrayRef<Dims> largest);

  Builder &builder;
  Node &loop;
  /// Before the loop was extended.
  SmallVector<Type> carriedTypes;
  Val tripCount;
  /// One for each carried value, with the trips along a new first axis; each is followed by one for each dynamic size.
  Vals buffers;
};

} // namespace gradus::differentiation
