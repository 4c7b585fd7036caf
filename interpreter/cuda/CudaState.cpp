#include "interpreter/cuda/CudaState.h"

namespace gradus::cuda {

void CudaState::set(StringRef name, Tensor tensor) {
  auto lock = device.enter();
  Entry &entry = entries[name];
  if (entry.onDevice)
    device.upload(*entry.onDevice, tensor);
  else
    entry = {tensor.dtype(), Ints(tensor.sizes()), tensor};
}

Tensor CudaState::get(StringRef name) const {
  auto lock = device.enter();
  const Entry &entry = entries.find(name)->second;
  if (!entry.onDevice)
    return entry.onHost.clone();
  Tensor copy(entry.dtype, entry.sizes);
  device.download(copy, *entry.onDevice);
  return copy;
}

Address CudaState::place(StringRef name) {
  Entry &entry = entries.find(name)->second;
  if (!entry.onDevice) {
    entry.onDevice = device.allocate(entry.onHost.byteCount(), gradus::format("the tensor '{0}'", name));
    device.upload(*entry.onDevice, std::exchange(entry.onHost, {}));
  }
  return *entry.onDevice;
}

} // namespace gradus::cuda
