#include "interpreter/cpu/StageEmitter.h"
#include "passes/kernels/Fuse.h"
#include "passes/kernels/Plan.h"

#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <gtest/gtest.h>

// Only some processors can run these instructions, but any can check that the kernels compile to them.

namespace gradus {
namespace {

/// The assembly of `x @ w`, for `x` of 70 x 96 and `w` of 96 x 80.
std::string assemblyOfProduct(const Machine &machine, StringRef triple, DType dtype) {
  Graph graph;
  Builder builder(graph.body());
  Val x = builder[graph.body().addInput(Type::tensor(dtype, {70, 96, 1}), "x")];
  Val w = builder[graph.body().addInput(Type::tensor(dtype, {1, 96, 80}), "w")];
  graph.body().terminator().addInput(contract(x, w, {1}).value());
  StateLayouts none;
  throwIf(chooseLayouts(graph, machine.target, none));
  throwIf(fuse(graph, none));
  Plan plan = planRegion(graph.body().nodes().back(), machine.target, none);

  std::string problem;
  std::unique_ptr<llvm::TargetMachine> generator(
      llvm::TargetRegistry::lookupTarget(triple, problem)
          ->createTargetMachine(triple, machine.cpu, "", {}, llvm::Reloc::PIC_));
  llvm::LLVMContext context;
  llvm::Module module("kernels", context);
  module.setDataLayout(generator->createDataLayout());
  for (auto [number, launch] : llvm::enumerate(plan.launches))
    emitStage(module, "kernel" + std::to_string(number), launch.stage, machine);
  EXPECT_FALSE(llvm::verifyModule(module, &llvm::errs()));

  llvm::SmallString<0> assembly;
  llvm::raw_svector_ostream out(assembly);
  llvm::legacy::PassManager passes;
  generator->addPassesToEmitFile(passes, out, nullptr, llvm::CodeGenFileType::AssemblyFile);
  passes.run(module);
  return assembly.str().str();
}

TEST(CpuInstructions, AProductOfBFloat16UsesAmx) {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  Target target{.vectorBytes = 64, .vectorRegisters = 32, .hasBFloat16Dot = true, .hasMatrixUnit = true};
  Machine machine{.target = target, .cpu = "sapphirerapids", .hasDotInstruction = true, .hasMatrixInstructions = true};
  std::string assembly = assemblyOfProduct(machine, "x86_64-linux-gnu", DType::BFloat16);
  for (StringRef name :
       {"ldtilecfg", "tilezero", "tileloadd", "tdpbf16ps\t%tmm", "tilestored", "tilerelease", "vdpbf16ps"})
    EXPECT_TRUE(StringRef(assembly).contains(name)) << name.str();
}

TEST(CpuInstructions, AProductUsesNeon) {
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  Machine machine{.target = {.vectorBytes = 16, .vectorRegisters = 32}, .cpu = "neoverse-n1"};
  std::string assembly = assemblyOfProduct(machine, "aarch64-linux-gnu", DType::Float);
  EXPECT_GE(StringRef(assembly).count("fmla\tv"), 24);
}

} // namespace
} // namespace gradus
