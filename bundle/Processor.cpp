#include "bundle/Processor.h"

#include "bundle/Text.h"
#include "interpreter/runtime/MatrixRegisters.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

namespace gradus {
namespace {

using llvm::Triple;

/// Of a bundle for another machine, whose cores are not known.
constexpr unsigned DefaultThreads = 4;

enum Word : uint8_t { Eax, Ebx, Ecx, Edx };
constexpr uint32_t Extended = 0x80000001;
// Bits of XCR0.
constexpr uint64_t Ymm = 0x6, Zmm = 0xE6, Tiles = 3 << (runtime::MatrixDataComponent - 1), MoreRegisters = 1 << 19;

struct NamedFeature {
  const char *name;
  runtime::Feature bit;
};

/// All that LLVM's code generator may use unasked, and what the tiles ask for. Those that users know come first.
constexpr NamedFeature X86Features[] = {
    {"avx512f", {7, 0, Ebx, 16, Zmm}},
    {"avx2", {7, 0, Ebx, 5, Ymm}},
    {"avx", {1, 0, Ecx, 28, Ymm}},
    {"fma", {1, 0, Ecx, 12, Ymm}},
    {"f16c", {1, 0, Ecx, 29, Ymm}},
    {"sse4.2", {1, 0, Ecx, 20}},
    {"sse4.1", {1, 0, Ecx, 19}},
    {"ssse3", {1, 0, Ecx, 9}},
    {"sse3", {1, 0, Ecx, 0}},
    {"amx-bf16", {7, 0, Edx, 22, Tiles}},
    {"amx-tile", {7, 0, Edx, 24, Tiles}},
    {"avx512bf16", {7, 1, Eax, 5, Zmm}},
    {"avx512bitalg", {7, 0, Ecx, 12, Zmm}},
    {"avx512bw", {7, 0, Ebx, 30, Zmm}},
    {"avx512cd", {7, 0, Ebx, 28, Zmm}},
    {"avx512dq", {7, 0, Ebx, 17, Zmm}},
    {"avx512fp16", {7, 0, Edx, 23, Zmm}},
    {"avx512ifma", {7, 0, Ebx, 21, Zmm}},
    {"avx512vbmi", {7, 0, Ecx, 1, Zmm}},
    {"avx512vbmi2", {7, 0, Ecx, 6, Zmm}},
    {"avx512vl", {7, 0, Ebx, 31, Zmm}},
    {"avx512vnni", {7, 0, Ecx, 11, Zmm}},
    {"avx512vpopcntdq", {7, 0, Ecx, 14, Zmm}},
    {"avxifma", {7, 1, Eax, 23, Ymm}},
    {"avxneconvert", {7, 1, Edx, 5, Ymm}},
    {"avxvnni", {7, 1, Eax, 4, Ymm}},
    {"bmi", {7, 0, Ebx, 3}},
    {"bmi2", {7, 0, Ebx, 8}},
    {"egpr", {7, 1, Edx, 21, MoreRegisters}},
    {"fma4", {Extended, 0, Ecx, 16, Ymm}},
    {"gfni", {7, 0, Ecx, 8}},
    {"lzcnt", {Extended, 0, Ecx, 5}},
    {"movbe", {1, 0, Ecx, 22}},
    {"popcnt", {1, 0, Ecx, 23}},
    {"sse4a", {Extended, 0, Ecx, 6}},
    {"tbm", {Extended, 0, Ecx, 21}},
    {"xop", {Extended, 0, Ecx, 11, Ymm}},
};

void requireAmong(StringRef cpu, ArrayRef<StringRef> known, StringRef target) {
  if (!llvm::is_contained(known, cpu))
    throwIf(
        error("--cpu={0} is not a processor of --target={1}, which has: {2}", cpu, target, llvm::join(known, ", ")));
}

Machine x86Machine(StringRef cpu, unsigned threads) {
  SmallVector<StringRef> known, names;
  llvm::X86::fillValidCPUArchList(known, /*Only64Bit=*/true);
  requireAmong(cpu, known, "x86-64");
  llvm::X86::getFeaturesForCPU(cpu, names);
  llvm::StringMap<bool> features;
  for (StringRef name : names) {
    features[name] = true;
    llvm::X86::updateImpliedFeatures(name, true, features);
  }
  return throwIf(machineWith(cpu, features, threads));
}

bool registerTargets() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeX86AsmParser();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  LLVMInitializeAArch64AsmParser();
  return true;
}

} // namespace

Processor Processor::choose(std::optional<Triple::ArchType> architecture, StringRef cpu, unsigned threads) {
  Triple::ArchType own = Triple(llvm::sys::getProcessTriple()).getArch(), chosen = architecture.value_or(own);
  Triple triple(Triple::getArchTypeName(chosen) + "-unknown-linux-gnu");
  if (chosen == own && (cpu == "native" || (cpu.empty() && !architecture))) {
    Machine host = throwIf(hostMachine(threads));
    if (chosen == Triple::x86_64)
      return {triple, host, host.cpu};
    return {triple, throwIf(machineWith("generic", {{"neon", true}}, host.target.threads)), host.cpu};
  }
  threads = threads ? threads : DefaultThreads;
  if (chosen == Triple::x86_64) {
    cpu = cpu.empty() ? "x86-64-v3" : cpu;
    return {triple, x86Machine(cpu, threads), cpu.str()};
  }
  SmallVector<StringRef> known;
  llvm::AArch64::fillValidCPUArchList(known);
  cpu = cpu.empty() ? "generic" : cpu;
  requireAmong(cpu, known, "aarch64");
  return {triple, throwIf(machineWith("generic", {{"neon", true}}, threads)),
          llvm::AArch64::resolveCPUAlias(cpu).str()};
}

std::unique_ptr<llvm::TargetMachine> Processor::createGenerator() const {
  [[maybe_unused]] static const bool IsRegistered = registerTargets();
  std::string problem;
  const llvm::Target *target = llvm::TargetRegistry::lookupTarget(triple.str(), problem);
  if (!target)
    throwIf(error("cannot compile for {0}: {1}", triple.str(), problem));
  // As in the JIT, but for a second scheduling pass on AArch64, whose small cores do not reorder.
  auto level = triple.isAArch64() ? llvm::CodeGenOptLevel::Default : llvm::CodeGenOptLevel::Less;
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(triple.str(), machine.cpu, machine.features,
                                                                          {}, llvm::Reloc::PIC_, std::nullopt, level));
}

runtime::List<runtime::Feature> Processor::writeFeatures(TableWriter &tables) const {
  if (triple.getArch() != Triple::x86_64)
    return {};
  std::unique_ptr<llvm::TargetMachine> generator = createGenerator();
  std::vector<runtime::Feature> needed;
  for (auto [feature, bit] : X86Features) {
    if (!generator->getMCSubtargetInfo()->checkFeatures(std::string("+") + feature))
      continue;
    bit.refusal = writeText(tables, gradus::format("error: this machine lacks {0}, which a bundle for {1} needs; "
                                                   "make one with an older --cpu",
                                                   feature, name));
    needed.push_back(bit);
  }
  return tables.add(needed);
}

} // namespace gradus
