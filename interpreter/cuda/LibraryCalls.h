#pragma once

#include "interpreter/cuda/Device.h"
#include "interpreter/cuda/Job.h"

namespace gradus::cuda {

/// A call of a library whose descriptors and algorithm are fixed. It gives the same bits every time, and only puts work
/// on the device's stream, so it can be captured.
class LibraryCall {
public:
  virtual ~LibraryCall() = default;
  /// `operands` are the addresses of the job's accesses.
  virtual void enqueue(ArrayRef<Address> operands, Address workspace) const = 0;

  size_t workspaceBytes = 0;
};

// Each gives null if the library has no such algorithm. With `allowsTf32`, floats may be rounded to TF32.

std::unique_ptr<LibraryCall> prepareCall(Device &device, const Product &product, bool allowsTf32);
std::unique_ptr<LibraryCall> prepareCall(Device &device, const Convolution &convolution, bool allowsTf32);
std::unique_ptr<LibraryCall> prepareCall(Device &device, const Attention &attention, bool allowsTf32);
std::unique_ptr<LibraryCall> prepareCall(Device &device, const Exchange &exchange, bool allowsTf32);

/// Prepares equal work once, since cuDNN may take seconds to compile a call.
class LibraryCalls {
public:
  LibraryCalls(Device &device, bool allowsTf32) : device(device), allowsTf32(allowsTf32) {}

  const LibraryCall *find(const LibraryWork &work) {
    for (const auto &[known, call] : calls)
      if (known == work)
        return call.get();
    auto prepare = [&](const auto &shape) { return prepareCall(device, shape, allowsTf32); };
    return calls.emplace_back(work, std::visit(prepare, work)).second.get();
  }

private:
  Device &device;
  bool allowsTf32;
  std::vector<std::pair<LibraryWork, std::unique_ptr<LibraryCall>>> calls;
};

} // namespace gradus::cuda
