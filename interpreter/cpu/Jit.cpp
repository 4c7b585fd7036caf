#include "interpreter/cpu/Jit.h"

#include "interpreter/cache/CacheEntry.h"
#include "interpreter/cpu/LoopAddresses.h"
#include "interpreter/cpu/StageEmitter.h"
#include "interpreter/cpu/Team.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/ExecutionEngine/Orc/CompileUtils.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

#include <atomic>

namespace gradus {
namespace {

llvm::orc::JITTargetMachineBuilder describeTarget(const Machine &machine) {
  [[maybe_unused]] static const bool IsRegistered =
      !llvm::InitializeNativeTarget() && !llvm::InitializeNativeTargetAsmPrinter();
  llvm::orc::JITTargetMachineBuilder builder{llvm::Triple(llvm::sys::getProcessTriple())};
  builder.setCPU(machine.cpu)
      .setFeatures(machine.features)
      // The default level adds a second scheduling pass, which does nothing for a processor that reorders.
      .setCodeGenOptLevel(llvm::CodeGenOptLevel::Less)
      .setRelocationModel(llvm::Reloc::PIC_)
      .setCodeModel(llvm::CodeModel::Small);
  return builder;
}

std::string nameOf(size_t number) { return "kernel" + std::to_string(number); }

/// The emitters write vector code that is already in its final form, so it goes straight to the code generator.
std::string compileObject(ArrayRef<const Stage *> stages, size_t begin, size_t end, const Machine &machine) {
  std::unique_ptr<llvm::TargetMachine> generator = throwIf(describeTarget(machine).createTargetMachine());
  llvm::LLVMContext context;
  llvm::Module module("kernels", context);
  module.setDataLayout(generator->createDataLayout());
  module.setTargetTriple(generator->getTargetTriple().str());
  for (size_t number = begin; number < end; ++number)
    emitStage(module, nameOf(number), *stages[number], machine);
  for (llvm::Function &function : module)
    if (!function.isDeclaration())
      hoistLoopAddresses(function);
  return throwIf(llvm::orc::SimpleCompiler(*generator)(module))->getBuffer().str();
}

std::vector<std::string> compileObjects(ArrayRef<const Stage *> stages, const Machine &machine, Team &team) {
  // Each module costs a few milliseconds to set up and some more to link at every start. So the first are as large as
  // memory comfortably allows, and only the last are small, to even out the threads' work.
  constexpr size_t MinStages = 3, MaxStages = 32;
  SmallVector<size_t> bounds{0};
  while (size_t left = stages.size() - bounds.back())
    bounds.push_back(bounds.back() + std::min(left, std::clamp(left / (2 * team.size()), MinStages, MaxStages)));

  size_t count = bounds.size() - 1;
  std::vector<std::string> objects(count), failures(count);
  std::atomic<size_t> next = 0;
  team.run(std::min<size_t>(team.size(), count), [&](unsigned) {
    for (size_t part = next++; part < count; part = next++)
      failures[part] = llvm::toString(
          guarded([&] { objects[part] = compileObject(stages, bounds[part], bounds[part + 1], machine); }));
  });
  for (const std::string &failure : failures)
    if (!failure.empty())
      throw Diagnostic({}, "cannot compile the kernels: " + failure);
  return objects;
}

} // namespace

KernelLibrary::KernelLibrary(ArrayRef<const Stage *> stages, const Machine &machine, Team &team) {
  std::string description = gradus::format("{0} {1} {2} {3} {4} {5} {6}\n", GRADUS_EMITTER_HASH, LLVM_VERSION_STRING,
                                           machine.cpu, machine.features, machine.target.vectorBytes,
                                           machine.target.vectorRegisters, machine.hasDotInstruction);
  llvm::StringMap<size_t> numbersByText;
  std::vector<const Stage *> distinct;
  for (const Stage *stage : stages) {
    std::string text;
    llvm::raw_string_ostream(text) << *stage;
    auto [entry, isNew] = numbersByText.try_emplace(text, distinct.size());
    if (isNew) {
      distinct.push_back(stage);
      description += text;
    }
    numbers[stage] = entry->second;
  }
  if (stages.empty())
    return;

  CacheEntry cache(description);
  std::optional<std::vector<std::string>> objects = cache.read<std::vector<std::string>>();
  if (!objects) {
    objects = compileObjects(distinct, machine, team);
    cache.write(*objects);
  }
  unlinked = {std::move(*objects), distinct.size()};
  link(machine);
}

KernelLibrary::KernelLibrary(MachineCode code, const Machine &machine) : unlinked(std::move(code)) {
  if (unlinked.kernelCount)
    link(machine);
}

void KernelLibrary::link(const Machine &machine) {
  jit = throwIf(llvm::orc::LLJITBuilder()
                    .setJITTargetMachineBuilder(describeTarget(machine))
                    .setPlatformSetUp(llvm::orc::setUpInactivePlatform)
                    .create());
  // By default these are printed. The lookup that they spoil fails too.
  jit->getExecutionSession().setErrorReporter(llvm::consumeError);
  for (const std::string &object : unlinked.objects)
    throwIf(jit->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(object)));
  for (size_t number = 0; number < unlinked.kernelCount; ++number)
    entries.push_back(throwIf(jit->lookup(nameOf(number))).toPtr<Kernel>());
}

KernelLibrary::~KernelLibrary() = default;

} // namespace gradus
