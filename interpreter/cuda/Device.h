#pragma once

#include "interpreter/Communicator.h"
#include "interpreter/cuda/Api.h"
#include "ir/Tensor.h"

#include <mutex>

namespace gradus::cuda {

class Nccl;

using Memory = std::shared_ptr<Owned<Address>>;

/// A library with its handle.
template <class Api> struct Session : Api {
  using Api::Api;
  Owned<> handle{this->destroy};
};

/// The first visible GPU, or for a rank the one at its place on the machine. All computation goes through one stream,
/// so programs can share their temporary memory. Every failure throws a `Diagnostic`. What lives on the device is
/// destroyed by a thread that has entered it before, while no other thread uses it.
class Device {
public:
  /// `ranks` is null in one process.
  explicit Device(Communicator *ranks);
  ~Device();

  /// Lets this thread, and no other, use the device while the lock lives.
  std::unique_lock<std::recursive_mutex> enter();

  /// Aligned to 256 bytes. `purpose` ends the sentence that reports a lack of memory.
  Memory allocate(int64_t bytes, StringRef purpose);
  /// Memory whose contents last for one run of one region.
  Memory temporary(int64_t bytes);
  // These wait for the stream.
  void upload(Address to, const Tensor &from);
  void download(const Tensor &to, Address from);
  void synchronize() { driver.synchronizeStream(stream); }

  /// A word that a failed check sets. Until it is cleared no kernel changes any state, in later runs too. Eight
  /// bytes may be read there.
  Address failureFlag() const { return *failure; }
  void clearFailure() { driver.fill(*failure, 0, sizeof(int32_t), stream); }

  // Loaded on first use.
  Session<BlasLt> &blas();
  Session<Dnn> &dnn();
  Nccl &nccl();

  /// The major part of its compute capability.
  int generation() const { return capabilityMajor; }

  Communicator *const ranks;
  Driver driver;
  Owned<> stream{driver.destroyStream};
  /// Carries batches to the device while earlier ones are computed.
  Owned<> uploadStream{driver.destroyStream};

private:
  void requireSupport(int device);

  std::recursive_mutex mutex;
  /// The primary context, which the libraries use too, lasts as long as the process.
  Handle context = nullptr;
  int driverMajor = 0;
  int capabilityMajor = 0;
  Memory failure;
  std::weak_ptr<Owned<Address>> largestTemporary;
  int64_t largestTemporaryBytes = 0;
  std::unique_ptr<Session<BlasLt>> blasSession;
  std::unique_ptr<Session<Dnn>> dnnSession;
  std::unique_ptr<Nccl> ncclSession;
};

} // namespace gradus::cuda
