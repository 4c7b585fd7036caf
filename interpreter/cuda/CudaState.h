#pragma once

#include "interpreter/Backend.h"
#include "interpreter/cuda/Device.h"

#include "llvm/ADT/StringMap.h"

namespace gradus::cuda {

/// A tensor stays on the host until a compiled graph uses it. It then moves to the device for good, still row-major.
class CudaState : public State {
public:
  explicit CudaState(Device &device) : device(device) {}

  void set(StringRef name, Tensor tensor) override;
  Tensor get(StringRef name) const override;
  bool contains(StringRef name) const override { return entries.contains(name); }

  Address place(StringRef name);

private:
  struct Entry {
    DType dtype = DType::Float;
    Ints sizes;
    Tensor onHost;
    Memory onDevice;
  };

  Device &device;
  llvm::StringMap<Entry> entries;
};

} // namespace gradus::cuda
