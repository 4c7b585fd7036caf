#pragma once

#include "ir/Tensor.h"

namespace gradus {

/// The ranks of a job, as a backend sees them. All ranks start the same exchanges in the same order, on the thread that
/// made this object. Once another rank has failed nothing is exchanged or waited for, and `requireIntact` throws.
class Communicator {
public:
  /// An exchange that has been started.
  using Pending = SmallVector<void *, 1>;

  virtual ~Communicator() = default;
  virtual int64_t rank() const = 0;
  virtual int64_t size() const = 0;
  /// The position among the ranks on this machine.
  virtual int64_t localRank() const = 0;

  /// In place, for `Float`, `Double` or `Long`.
  virtual Pending startSum(std::byte *elements, DType dtype, int64_t count) = 0;
  /// `all` takes `bytes` from each rank, in order.
  virtual Pending startGather(const std::byte *own, std::byte *all, int64_t bytes) = 0;
  /// Moves the pending exchanges along, without waiting.
  virtual void progress() = 0;
  virtual void finish(Pending &pending) = 0;
  /// Throws a `Diagnostic`.
  virtual void requireIntact() const = 0;

  // These wait, and throw a `Diagnostic`.

  void sum(std::byte *elements, DType dtype, int64_t count) {
    Pending pending = startSum(elements, dtype, count);
    finish(pending);
    requireIntact();
  }
  /// Joins the ranks' tensors along the first axis.
  Tensor gather(const Tensor &own) {
    Ints sizes(own.sizes());
    sizes[0] *= size();
    Tensor all(own.dtype(), sizes);
    Pending pending = startGather(own.data(), all.data(), own.byteCount());
    finish(pending);
    requireIntact();
    return all;
  }
  /// The first rank whose `value` is not rank 0's.
  std::optional<int64_t> firstToDiffer(uint64_t value) {
    Tensor all = gather(Tensor::full(DType::Long, {1}, static_cast<int64_t>(value)));
    ArrayRef values(all.dataAs<int64_t>(), all.numel());
    const auto *other = llvm::find_if(values, [&](int64_t own) { return own != values[0]; });
    return other == values.end() ? std::nullopt : std::optional(other - values.begin());
  }
};

} // namespace gradus
