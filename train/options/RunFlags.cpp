#include "train/options/RunFlags.h"

#include "train/options/BackendFlags.h"
#include "train/options/GraphFlags.h"
#include "train/options/InputFlags.h"
#include "train/options/PrecisionFlags.h"

namespace gradus {

static constexpr Flag Gradients{"grad", "NAME,...", "Also give the gradient of the first result in these inputs"};
static constexpr Flag Seed{"seed", "N", "The seed of random operators (default: 0)"};
static constexpr Flag Repeats{"repeat", "N", "Run N more times, and report on standard error how long a run takes"};

FlagList runFlags() {
  return join(
      {{InputsFlag, OutputsFlag, SetFlag, UpgradersFlag, Gradients, Seed, Repeats}, precisionFlags(), backendFlags()});
}

RunOptions readRun(const Flags &flags) {
  return {.gradients = flags.items(Gradients),
          .precision = readPrecision(flags),
          .seed = flags.count(Seed, INT64_MIN).value_or(0),
          .repeats = flags.count(Repeats, 0).value_or(0)};
}

} // namespace gradus
