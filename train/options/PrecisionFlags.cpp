#include "train/options/PrecisionFlags.h"

#include "llvm/ADT/StringExtras.h"

namespace gradus {
namespace {

constexpr Flag Precision{"precision", "fp32|bf16|fp16",
                         "Mixed precision (default: fp32, but bf16 for the pass --mixed-precision)"};
constexpr Flag Level{"precision-level", "LEVEL",
                     "What bf16 and fp16 cast. O0: nothing. O1 (the default): by the cast table, mainly products.\n"
                     "O2: all but norms and the loss. O3: all but the loss. auto: O1 if this device gains, else O0"};
constexpr Flag KeepFp32{"keep-fp32", "TEXT",
                        "Keep in fp32 the nodes whose name or scope contains TEXT; may repeat (default: _loss_fn)"};

constexpr StringRef PrecisionNames[] = {"fp32", "bf16", "fp16"};
constexpr DType Precisions[] = {DType::Float, DType::BFloat16, DType::Half};
/// In the order of `MixedPrecisionOptions::Level`.
constexpr StringRef LevelNames[] = {"O0", "O1", "O2", "O3", "auto"};

} // namespace

FlagList precisionFlags() { return {Precision, Level, KeepFp32}; }

MixedPrecisionOptions readPrecision(const Flags &flags, DType precision) {
  MixedPrecisionOptions options{.precision = precision};
  if (std::optional<size_t> chosen = flags.choice(Precision, PrecisionNames))
    options.precision = Precisions[*chosen];
  if (std::optional<size_t> chosen = flags.choice(Level, LevelNames))
    options.level = static_cast<MixedPrecisionOptions::Level>(*chosen);
  if (flags.has(KeepFp32))
    options.keepFp32 = flags.list(KeepFp32);
  return options;
}

api::Options describe(const MixedPrecisionOptions &options) {
  api::Options values;
  values.emplace_back(Precision.name, PrecisionNames[llvm::find(Precisions, options.precision) - Precisions]);
  values.emplace_back(Level.name, LevelNames[static_cast<size_t>(options.level)]);
  values.emplace_back(KeepFp32.name, llvm::join(options.keepFp32, " "));
  return values;
}

} // namespace gradus
