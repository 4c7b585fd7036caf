#pragma once

#include "ir/Tensor.h"

#include <cmath>

namespace gradus::test {

/// The greatest error as a share of the greatest element.
inline double errorOf(const Tensor &actual, const Tensor &expected) {
  double error = 0, scale = 0;
  for (int64_t position = 0; position < expected.numel(); ++position) {
    double wanted = expected.get(position).toDouble(), distance = std::abs(actual.get(position).toDouble() - wanted);
    error = std::max(error, std::isnan(distance) ? INFINITY : distance);
    scale = std::max(scale, std::abs(wanted));
  }
  return error / scale;
}

} // namespace gradus::test
