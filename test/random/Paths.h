#pragma once

#include "ir/Support.h"

#include <bitset>

namespace gradus {
struct Plan;
} // namespace gradus

namespace gradus::test {

/// A way of the CPU backend to compute something, which only some sizes and layouts take.
struct Path {
  StringRef name;
  bool (*isTakenBy)(const Plan &);
};
ArrayRef<Path> allPaths();

/// A bit for each of `allPaths`.
using PathSet = std::bitset<64>;
PathSet pathsOf(const Plan &plan);

} // namespace gradus::test
