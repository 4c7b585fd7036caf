#include "interpreter/cuda/Device.h"

#include "interpreter/cuda/Nccl.h"

namespace gradus::cuda {

Device::Device(Communicator *ranks) : ranks(ranks) {
  constexpr int OldestVersion = 12000;
  int version = 0, device = 0, count = 1;
  driver.getVersion(&version);
  if (version < OldestVersion)
    throwIf(error("the NVIDIA driver is too old: it supports CUDA {0}.{1}, and the cuda backend needs 12.0",
                  version / 1000, version % 1000 / 10));
  driverMajor = version / 1000;
  int status = driver.init.attempt(0);
  if (status == Driver::NoDevice)
    throwIf(error("the NVIDIA driver finds no device"));
  driver.check(status, "cuInit");
  driver.getDeviceCount(&count);
  // A scheduler may show each rank only its own.
  driver.getDevice(&device, ranks ? ranks->localRank() % count : 0);
  requireSupport(device);
  driver.retainContext(&context, device);
  driver.setContext(context);
  driver.createStream(stream.out(), Driver::NonBlockingStream);
  driver.createStream(uploadStream.out(), Driver::NonBlockingStream);
  failure = allocate(sizeof(int64_t), "the backend");
  clearFailure();
}

Device::~Device() = default;

void Device::requireSupport(int device) {
  constexpr int OldestMajor = 8;
  int minor = 0;
  driver.getAttribute(&capabilityMajor, Driver::CapabilityMajor, device);
  driver.getAttribute(&minor, Driver::CapabilityMinor, device);
  if (capabilityMajor < OldestMajor)
    throwIf(error("the GPU is too old: it has compute capability {0}.{1}, and the cuda backend needs 8.0",
                  capabilityMajor, minor));
}

std::unique_lock<std::recursive_mutex> Device::enter() {
  std::unique_lock lock(mutex);
  driver.setContext(context);
  return lock;
}

Memory Device::allocate(int64_t bytes, StringRef purpose) {
  auto memory = std::make_shared<Owned<Address>>(driver.free);
  int status = driver.allocate.attempt(memory->out(), std::max<int64_t>(bytes, 1));
  if (status == Driver::OutOfMemory) {
    constexpr double Mebibyte = 1 << 20;
    size_t free = 0, total = 0;
    driver.getMemoryInfo(&free, &total);
    throwIf(error("the GPU has too little memory: {0:F1} MiB of {1:F1} are free, and {2:F1} are needed for {3}",
                  free / Mebibyte, total / Mebibyte, bytes / Mebibyte, purpose));
  }
  driver.check(status, "cuMemAlloc");
  return memory;
}

Memory Device::temporary(int64_t bytes) {
  Memory memory = largestTemporary.lock();
  if (!memory || bytes > largestTemporaryBytes) {
    largestTemporary = memory = allocate(bytes, "intermediate results; a smaller batch needs less");
    largestTemporaryBytes = bytes;
  }
  return memory;
}

void Device::upload(Address to, const Tensor &from) {
  if (from.numel())
    driver.upload(to, from.data(), from.byteCount(), stream);
  synchronize();
}

void Device::download(const Tensor &to, Address from) {
  if (to.numel())
    driver.download(to.data(), from, to.byteCount(), stream);
  synchronize();
}

template <class Api> static std::unique_ptr<Session<Api>> open(int driverMajor) {
  auto session = std::make_unique<Session<Api>>(driverMajor);
  session->create(session->handle.out());
  return session;
}

Session<BlasLt> &Device::blas() {
  if (!blasSession)
    blasSession = open<BlasLt>(driverMajor);
  return *blasSession;
}

Session<Dnn> &Device::dnn() {
  if (!dnnSession) {
    dnnSession = open<Dnn>(driverMajor);
    dnnSession->setStream(dnnSession->handle, stream);
  }
  return *dnnSession;
}

Nccl &Device::nccl() {
  if (!ncclSession)
    ncclSession = std::make_unique<Nccl>(*this, *ranks);
  return *ncclSession;
}

} // namespace gradus::cuda
