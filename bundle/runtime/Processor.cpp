#include "bundle/runtime/Processor.h"

#include "interpreter/runtime/MatrixRegisters.h"

namespace gradus::runtime {

#if defined(__x86_64__)

static uint32_t identify(uint32_t leaf, uint32_t subleaf, uint32_t word) {
  uint32_t words[4];
  asm volatile("cpuid" : "=a"(words[0]), "=b"(words[1]), "=c"(words[2]), "=d"(words[3]) : "a"(leaf), "c"(subleaf));
  return words[word];
}

static uint64_t savedRegisters() {
  constexpr uint32_t SystemUsesXsave = 1 << 27;
  uint32_t low = 0, high = 0;
  if (identify(1, 0, 2) & SystemUsesXsave)
    asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return uint64_t{high} << 32 | low;
}

static bool isUsable(const Feature &feature) {
  constexpr uint32_t ExtendedLeaves = 0x80000000;
  return feature.leaf <= identify(feature.leaf & ExtendedLeaves, 0, 0) &&
         identify(feature.leaf, feature.subleaf, feature.word) >> feature.bit & 1 &&
         (savedRegisters() & feature.savedRegisters) == feature.savedRegisters &&
         (!(feature.savedRegisters >> MatrixDataComponent & 1) || requestMatrixRegisters());
}

#else

/// The kernels use only what every AArch64 processor has, so there is no feature to ask for.
static bool isUsable(const Feature &) { return false; }

#endif

const char *refuseProcessor(Tables tables, List<Feature> features) {
  for (const Feature &feature : tables[features])
    if (!isUsable(feature))
      return tables[feature.refusal].data;
  return nullptr;
}

} // namespace gradus::runtime
