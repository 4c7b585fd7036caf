#pragma once

#include "interpreter/Communicator.h"
#include "ir/Diagnostic.h"
#include "train/ranks/Mpi.h"

namespace gradus {

/// This process as one of the ranks that `mpirun` started. Rank 0 leads: it alone writes files and reports, and it
/// reports the other ranks' failures too.
class Ranks final : public Communicator {
public:
  /// Null if this process is the only one. A process joins once. Throws a `Diagnostic`.
  static std::unique_ptr<Ranks> join();
  /// Ends this rank's part, and gives what it has to report. After a failure the process must exit with an error, upon
  /// which `mpirun` ends the other ranks.
  Error leave(Error outcome);

  bool leads() const { return ownRank == 0; }
  /// This rank's part of the cores that the ranks on this machine may use.
  unsigned cores() const { return ownCores; }

  /// Whether `wish` holds on any rank. All ranks wait here for each other.
  bool any(bool wish);
  /// Whether any rank's `wish` held at the call before, which costs no wait for the network. `any` begins anew.
  bool anyEarlier(bool wish);

  int64_t rank() const override { return ownRank; }
  int64_t size() const override { return count; }
  int64_t localRank() const override { return ownLocalRank; }
  Pending startSum(std::byte *elements, DType dtype, int64_t elementCount) override;
  Pending startGather(const std::byte *own, std::byte *all, int64_t bytes) override;
  void progress() override;
  void finish(Pending &pending) override;
  void requireIntact() const override;

private:
  Ranks();
  void shareCores();
  bool isDone(Pending &pending) const;
  void sendFailure(const Diagnostic &own);
  void receiveFailure();

  Mpi mpi;
  int ownRank = 0;
  int ownLocalRank = 0;
  int count = 1;
  unsigned ownCores = 1;
  int64_t votes = 0;
  Pending vote;
  /// What has ended the exchanges, as it is to be printed.
  std::optional<Diagnostic> failure;
  std::string sentFailure;
};

} // namespace gradus
