#include "interpreter/cuda/Ptx.h"

#include "interpreter/cache/CacheEntry.h"
#include "interpreter/cuda/GridEmitter.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PassInstrumentation.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/IPO/AlwaysInliner.h"
#include "llvm/Transforms/Scalar/Scalarizer.h"

namespace gradus::cuda {
namespace {

constexpr const char *Triple = "nvptx64-nvidia-cuda";

std::unique_ptr<llvm::TargetMachine> createGenerator() {
  static const llvm::Target *const Nvptx = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    std::string failure;
    return llvm::TargetRegistry::lookupTarget(Triple, failure);
  }();
  return std::unique_ptr<llvm::TargetMachine>(Nvptx->createTargetMachine(Triple, "sm_80", "+ptx78", {}, std::nullopt));
}

/// The emitters call the C library's functions, which NVIDIA's libdevice has under a prefix.
void linkLibdevice(llvm::Module &module) {
  std::vector<std::string> needed;
  for (llvm::Function &function : module)
    if (function.isDeclaration() && !function.isIntrinsic()) {
      needed.push_back(function.getName().str());
      function.setName("__nv_" + needed.back());
    }
  if (needed.empty())
    return;
  using llvm::sys::Process;
  std::string toolkit = Process::GetEnv("CUDA_HOME").value_or("/usr/local/cuda");
  std::string path = Process::GetEnv("GRADUS_LIBDEVICE").value_or(toolkit + "/nvvm/libdevice/libdevice.10.bc");
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    throwIf(error("the cuda backend takes '{0}' from {1}: {2}; set CUDA_HOME or GRADUS_LIBDEVICE", needed.front(), path,
                  file.getError().message()));
  std::unique_ptr<llvm::Module> library = throwIf(llvm::getLazyBitcodeModule(**file, module.getContext()));
  library->setTargetTriple(Triple);
  library->setDataLayout(module.getDataLayout());
  auto hide = [](llvm::Module &linked, const llvm::StringSet<> &names) {
    for (StringRef name : names.keys())
      if (llvm::GlobalValue *value = linked.getNamedValue(name); value && !value->isDeclaration())
        value->setLinkage(llvm::GlobalValue::InternalLinkage);
  };
  if (llvm::Linker::linkModules(module, std::move(library), llvm::Linker::LinkOnlyNeeded, hide))
    throwIf(error("cannot link {0}", path));
}

/// A thread has no vector arithmetic, so only loads and stores stay vectors.
void scalarize(llvm::Module &module) {
  llvm::FunctionAnalysisManager analyses;
  analyses.registerPass([] { return llvm::PassInstrumentationAnalysis(); });
  analyses.registerPass([] { return llvm::DominatorTreeAnalysis(); });
  for (llvm::Function &function : module)
    if (!function.isDeclaration())
      llvm::ScalarizerPass().run(function, analyses);
}

std::string generate(llvm::Module &module, llvm::TargetMachine &generator) {
  scalarize(module);
  linkLibdevice(module);
  llvm::SmallString<0> text;
  llvm::raw_svector_ostream out(text);
  llvm::legacy::PassManager passes;
  passes.add(llvm::createAlwaysInlinerLegacyPass());
  generator.addPassesToEmitFile(passes, out, nullptr, llvm::CodeGenFileType::AssemblyFile);
  passes.run(module);
  return text.str().str();
}

} // namespace

Ptx compileKernels(ArrayRef<const Plan *> plans) {
  std::unique_ptr<llvm::TargetMachine> generator = createGenerator();
  llvm::LLVMContext context;
  llvm::Module module("kernels", context);
  module.setTargetTriple(Triple);
  module.setDataLayout(generator->createDataLayout());

  Ptx ptx;
  llvm::StringMap<std::string> namesByDescription;
  for (const Plan *plan : plans)
    for (const Step &step : plan->steps) {
      auto jobs = llvm::to_vector(llvm::map_range(step, [&](int job) { return &plan->jobs[job]; }));
      if (!jobs.front()->grid())
        continue;
      auto [entry, isNew] =
          namesByDescription.try_emplace(describeKernel(jobs), "kernel" + std::to_string(namesByDescription.size()));
      if (isNew)
        emitKernel(module, entry->second, jobs);
      ptx.names[&step] = entry->second;
    }
  if (ptx.names.empty())
    return ptx;

  std::string source;
  llvm::raw_string_ostream(source) << module;
  CacheEntry cache(GRADUS_PTX_HASH LLVM_VERSION_STRING + source);
  if (std::optional<std::string> cached = cache.read<std::string>()) {
    ptx.text = std::move(*cached);
  } else {
    ptx.text = generate(module, *generator);
    cache.write(ptx.text);
  }
  if (llvm::sys::Process::GetEnv("GRADUS_PTX_WITH_IR"))
    for (StringRef line : llvm::split(source, '\n'))
      ptx.text += ("//|" + line + "\n").str();
  return ptx;
}

} // namespace gradus::cuda
