#include "bench/kernels/Harness.h"

#include <benchmark/benchmark.h>

int main(int argc, char **argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv))
    return 1;
  gradus::bench::addPeakRow();
  gradus::bench::addArithmeticRows();
#ifdef GRADUS_HAS_ONEDNN
  gradus::bench::addOneDnnRows();
#endif
  gradus::bench::addMemoryRows();
  return benchmark::RunSpecifiedBenchmarks() == 0;
}
