#pragma once

#include "interpreter/Communicator.h"
#include "interpreter/runtime/Region.h"
#include "passes/kernels/Plan.h"

namespace gradus {

/// Carries out a plan's exchanges, in its arena.
class Exchanger final : public runtime::Exchanger {
public:
  /// All ranks construct it together. Throws a `Diagnostic` if their plans lay the messages out differently.
  Exchanger(const Plan &plan, std::byte *arena, Communicator &ranks);

  void perform(int32_t launch) override;
  void progress() override;
  /// Throws a `Diagnostic` if a run's exchanges were cut short by another rank's failure.
  void requireIntact() const { ranks.requireIntact(); }

private:
  const Plan &plan;
  std::byte *arena;
  Communicator &ranks;
  /// For each exchange.
  std::vector<Communicator::Pending> pending;
  int64_t unfinished = 0;
};

/// For a profile.
std::string describeExchange(const Plan &plan, const Launch &launch);

} // namespace gradus
