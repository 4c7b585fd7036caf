#pragma once

#include "passes/autodiff/Backward.h"

namespace gradus::differentiation {

/// The values that a loop carried into each of its trips.
///
/// If their sizes and a bound on the trips are known beforehand, the loop itself stores them. Else it only counts the
/// trips and notes the largest sizes, and a copy of it, at the builder, runs again and stores them. Or, if the tape
/// must be bounded, the loop stores only its first trips, and the last of those is run forward to any later one.
class Tape {
public:
  Tape(Builder &builder, Node &loop, bool isBounded);

  /// The number of trips that the loop made.
  Val trips() const { return tripCount; }
  /// The inputs of the loop's original body in the trip with this number.
  Vals inputsOf(Val trip, const Block &originalBody) const;

private:
  /// Of all the carried values, if their sizes are static.
  std::optional<int64_t> elementsPerTrip() const;
  std::optional<Dim> capacityBeforehand() const;
  Vals storedInputs(Val trip) const;
  void countTrips();
  std::vector<Dims> largestSizes();
  void record(Node &recorder, const Dim &maxTrips, ArrayRef<Dims> largest);

  Builder &builder;
  Node &loop;
  /// Before the loop was extended.
  SmallVector<Type> carriedTypes;
  Val tripCount;
  /// If not 0, only so many trips are stored.
  int64_t storedTrips = 0;
  /// One for each carried value, with the trips along a new first axis; each is followed by one for each dynamic size.
  Vals buffers;
};

} // namespace gradus::differentiation
