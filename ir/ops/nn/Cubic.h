#pragma once

#include "ir/Primitives.h"

// Keys' cubic convolution kernel with the parameter `a`, for a `double` or a `Val`.

namespace gradus {

/// For a distance of at most 1.
template <class T> T cubicNear(T distance, double a) {
  return (distance * (a + 2) - (a + 3)) * distance * distance + 1;
}

/// For a distance from 1 to 2.
template <class T> T cubicFar(T distance, double a) { return (((distance - 5) * distance + 8) * distance - 4) * a; }

/// PyTorch's weight of the element at `tap`, from -1 to 2, for a point at `fraction`, from 0 to 1.
template <class T> T cubicWeight(T fraction, int tap) {
  T distance = tap <= 0 ? fraction - tap : tap - fraction;
  return tap == 0 || tap == 1 ? cubicNear(distance, -0.75) : cubicFar(distance, -0.75);
}

} // namespace gradus
