#pragma once

#include "ir/Tensor.h"

// Sanitizers do not see inside generated code, so the tensors that it touches lie between pages that fault.
namespace gradus::test {

/// A read-only copy whose last element is the last before a guard page.
Tensor guardedCopy(const Tensor &tensor);

/// While one of these exists, each tensor that this thread allocates, a backend's results among them, lies between
/// guard pages. A write to the few bytes that its alignment leaves after it aborts when it is freed.
class GuardedTensors {
public:
  GuardedTensors();
  GuardedTensors(const GuardedTensors &) = delete;
  GuardedTensors &operator=(const GuardedTensors &) = delete;
  ~GuardedTensors();
};

} // namespace gradus::test
