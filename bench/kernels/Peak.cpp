// The yardstick of the rows that arithmetic bounds. It is a row, since the peak moves with the processor's clock.

#include "bench/kernels/Harness.h"
#include "bench/multiply_add.h"

#include "llvm/Support/Parallel.h"

namespace gradus::bench {

void addPeakRow() {
  constexpr long Rounds = 4'000'000;
  unsigned threads = llvm::parallel::strategy.compute_thread_count();
  addRow("peak", {.flops = RoundFlops * Rounds * threads},
         [=] { return [=] { llvm::parallelFor(0, threads, [](size_t) { multiplyAdd(Rounds); }); }; });
}

} // namespace gradus::bench
