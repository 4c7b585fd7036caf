#include "interpreter/cpu/Machine.h"

#include "interpreter/runtime/Cores.h"
#include "interpreter/runtime/MatrixRegisters.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Process.h"
#include "llvm/TargetParser/Host.h"

namespace gradus {
namespace {

struct TileSet {
  StringRef name;
  StringRef feature;
  Target target;
};

/// The first whose feature the host has is the default.
constexpr TileSet TileSets[] = {
    {"amx", "amx-bf16", {.vectorBytes = 64, .vectorRegisters = 32, .hasBFloat16Dot = true, .hasMatrixUnit = true}},
    {"avx512-bf16", "avx512bf16", {.vectorBytes = 64, .vectorRegisters = 32, .hasBFloat16Dot = true}},
    {"avx512", "avx512bw", {.vectorBytes = 64, .vectorRegisters = 32}},
    {"avx2", "avx", {.vectorBytes = 32, .vectorRegisters = 16}},
    {"neon", "neon", {.vectorBytes = 16, .vectorRegisters = 32}},
};

} // namespace

Expected<Machine> hostMachine(unsigned threads) {
  llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  if (features.lookup("amx-bf16") && !runtime::requestMatrixRegisters())
    features["amx-bf16"] = false;
  return machineWith(llvm::sys::getHostCPUName(), features, threads ? threads : runtime::usableCores(),
                     llvm::sys::Process::GetEnv("GRADUS_CPU_TILES").value_or(""));
}

Expected<Machine> machineWith(StringRef cpu, const llvm::StringMap<bool> &features, unsigned threads,
                              StringRef wanted) {
  const auto *tiles = llvm::find_if(
      TileSets, [&](const TileSet &set) { return wanted.empty() ? features.lookup(set.feature) : set.name == wanted; });
  if (tiles == std::end(TileSets) && !wanted.empty())
    return error("GRADUS_CPU_TILES is '{0}', but must be avx2, avx512, avx512-bf16, amx or neon", wanted);

  Machine machine{tiles == std::end(TileSets) ? Target{.vectorBytes = 16} : tiles->target, cpu.str()};
  machine.target.threads = threads;
  machine.hasDotInstruction = machine.target.hasBFloat16Dot && features.lookup("avx512bf16");
  machine.hasMatrixInstructions = machine.target.hasMatrixUnit && features.lookup("amx-bf16");
  machine.target.roundsToBFloat16 = machine.hasDotInstruction;
  machine.target.scalesByPowers = machine.target.vectorBytes == 64 && features.lookup("avx512f");
  std::vector<std::string> flags;
  for (const auto &feature : features) {
    bool isTooWide = machine.target.vectorBytes < 64 && feature.getKey().starts_with("avx512");
    flags.push_back((feature.getValue() && !isTooWide ? "+" : "-") + feature.getKey().str());
  }
  // Turning a feature off also turns off those that need it, so those flags come last.
  llvm::sort(flags);
  machine.features = llvm::join(flags, ",");
  return machine;
}

} // namespace gradus
