#include "interpreter/cuda/Nccl.h"

#include "llvm/Support/xxhash.h"

#include <cstring>

namespace gradus::cuda {

std::string NcclApi::describe(int status) const {
  return gradus::format("{0}: {1}", reinterpret_cast<const char *(*)(int)>(find("ncclGetErrorString"))(status),
                        getLastError(nullptr));
}

class Nccl::Start : public LibraryCall {
public:
  Start(const Nccl &nccl, Exchange exchange) : nccl(nccl), exchange(std::move(exchange)) {}

  void enqueue(ArrayRef<Address> operands, Address /*workspace*/) const override {
    const Driver &driver = nccl.device.driver;
    const NcclApi &api = nccl.api;
    int type = exchange.dtype == DType::Float    ? NcclApi::Float
               : exchange.dtype == DType::Double ? NcclApi::Double
                                                 : NcclApi::Long;
    driver.recordEvent(nccl.ready, nccl.device.stream);
    driver.streamWaitEvent(nccl.stream, nccl.ready, 0);
    api.groupStart();
    for (auto [member, bytes] : llvm::enumerate(exchange.bytes)) {
      Address sent = operands[2 * member], received = operands[2 * member + 1];
      if (exchange.isGather)
        api.allGather(sent, received, bytes, NcclApi::Byte, nccl.communicator, nccl.stream);
      else
        api.allReduce(sent, received, bytes / byteSize(exchange.dtype), type, NcclApi::Sum, nccl.communicator,
                      nccl.stream);
    }
    api.groupEnd();
    driver.recordEvent(nccl.arrivals[exchange.bucket], nccl.stream);
  }

private:
  const Nccl &nccl;
  Exchange exchange;
};

class Nccl::Finish : public LibraryCall {
public:
  Finish(const Device &device, Handle arrival) : device(device), arrival(arrival) {}

  void enqueue(ArrayRef<Address> /*operands*/, Address /*workspace*/) const override {
    device.driver.streamWaitEvent(device.stream, arrival, 0);
  }

private:
  const Device &device;
  Handle arrival;
};

Nccl::Nccl(Device &device, Communicator &ranks) : device(device), ranks(ranks) {
  NcclApi::UniqueId id{};
  if (ranks.rank() == 0)
    api.getUniqueId(&id);
  Tensor own(DType::Byte, {sizeof id});
  std::memcpy(own.data(), &id, sizeof id);
  std::memcpy(&id, ranks.gather(own).data(), sizeof id);

  int status = api.initRank.attempt(communicator.out(), ranks.size(), id, ranks.rank());
  if (status == NcclApi::InvalidUsage)
    throwIf(
        error("NCCL refuses these {0} ranks: each needs a GPU of its own (NCCL_DEBUG=WARN tells more)", ranks.size()));
  api.initRank.check(status);
  device.driver.createStream(stream.out(), Driver::NonBlockingStream);
  device.driver.createEvent(ready.out(), Driver::UntimedEvent);
}

std::unique_ptr<LibraryCall> Nccl::prepare(const Exchange &exchange) {
  std::string shape = gradus::format("{0} {1} {2}", exchange.bucket, exchange.dtype, toString(exchange.bytes));
  if (std::optional<int64_t> other = ranks.firstToDiffer(llvm::xxh3_64bits(shape)))
    throwIf(error("ranks 0 and {0} plan different exchanges: use one kind of GPU, and equal libraries", *other));
  while (arrivals.size() <= exchange.bucket)
    device.driver.createEvent(arrivals.emplace_back(device.driver.destroyEvent).out(), Driver::UntimedEvent);
  if (exchange.isFinish)
    return std::make_unique<Finish>(device, arrivals[exchange.bucket]);
  return std::make_unique<Start>(*this, exchange);
}

std::unique_ptr<LibraryCall> prepareCall(Device &device, const Exchange &exchange, bool /*allowsTf32*/) {
  return device.nccl().prepare(exchange);
}

} // namespace gradus::cuda
