#pragma once

#include "interpreter/cuda/Device.h"
#include "interpreter/cuda/Job.h"

namespace gradus::cuda {

/// A call of cuBLASLt or cuDNN whose descriptors and algorithm are fixed. It gives the same bits every time, and only
/// puts work on the device's stream, so it can be captured.
class LibraryCall {
public:
  virtual ~LibraryCall() = default;
  /// `operands` are the addresses of the job's accesses.
  virtual void enqueue(ArrayRef<Address> operands, Address workspace) const = 0;

  size_t workspaceBytes = 0;
};

// Each gives null if the library has no such algorithm. With `allowsTf32`, floats may be rounded to TF32.

std::unique_ptr<LibraryCall> prepareProduct(Device &device, const Product &product, ArrayRef<Access> accesses,
                                            bool allowsTf32);
std::unique_ptr<LibraryCall> prepareConvolution(Device &device, const Convolution &convolution, bool allowsTf32);

} // namespace gradus::cuda
