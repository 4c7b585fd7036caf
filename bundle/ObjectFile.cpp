#include "bundle/ObjectFile.h"

#include "bundle/Bitcode.h"
#include "interpreter/cpu/LoopAddresses.h"
#include "interpreter/cpu/StageEmitter.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace gradus {
namespace {

/// Begins the names of the functions in `bundle/runtime/Interface.cpp`.
constexpr StringRef EntryPrefix = "entry";

/// Replaces a constant that the runtime only declares.
void define(llvm::Module &module, StringRef name, llvm::Constant *contents) {
  llvm::GlobalVariable *declared = module.getNamedGlobal(name);
  auto *defined = new llvm::GlobalVariable(module, contents->getType(), /*isConstant=*/true,
                                           llvm::GlobalValue::InternalLinkage, contents);
  defined->setAlignment(llvm::Align(CacheLine));
  defined->takeName(declared);
  declared->replaceAllUsesWith(defined);
  declared->eraseFromParent();
}

llvm::Constant *constantOf(llvm::LLVMContext &context, const void *bytes, size_t count) {
  return llvm::ConstantDataArray::get(context, ArrayRef(static_cast<const uint8_t *>(bytes), count));
}

/// So that several bundles can go into one program, each with a runtime of its own.
void exportOnlyEntries(llvm::Module &module, StringRef name) {
  SmallVector<std::pair<llvm::GlobalValue *, std::string>> entries;
  for (llvm::GlobalValue &object : module.global_values()) {
    if (StringRef rest = object.getName(); rest.consume_front(EntryPrefix)) {
      entries.emplace_back(&object, (name + rest).str());
    } else if (!object.isDeclaration() && !object.hasLocalLinkage()) {
      object.setLinkage(llvm::GlobalValue::InternalLinkage);
    }
  }
  for (llvm::GlobalObject &object : module.global_objects())
    object.setComdat(nullptr);
  for (auto &[entry, exported] : entries) {
    entry->setName(exported);
    if (entry->getName() != exported)
      throwIf(error("a bundle cannot be named {0}, since the C library has a function {1}", name, exported));
  }
}

} // namespace

SmallVector<char, 0> compileBundle(const Processor &processor, StringRef name, const runtime::Image &image,
                                   ArrayRef<std::byte> tables, ArrayRef<const Stage *> stages) {
  static_assert(std::has_unique_object_representations_v<runtime::Image>);
  std::unique_ptr<llvm::TargetMachine> generator = processor.createGenerator();
  llvm::LLVMContext context;
  // The runtime's functions name the architecture's first processor, so they run anywhere, and can refuse politely.
  std::unique_ptr<llvm::Module> module =
      throwIf(llvm::parseBitcodeFile({runtimeBitcode(processor.triple.getArch()), name}, context));
  module->setSourceFileName(name);

  size_t runtimeFunctions = module->size();
  std::vector<llvm::Constant *> kernels;
  for (const Stage *stage : stages) {
    std::string kernel = gradus::format("kernel.{0}", kernels.size());
    emitStage(*module, kernel, *stage, processor.machine);
    kernels.push_back(module->getFunction(kernel));
  }
  for (llvm::Function &function : llvm::drop_begin(*module, runtimeFunctions)) {
    if (function.isDeclaration())
      continue;
    hoistLoopAddresses(function);
    if (processor.triple.isAArch64())
      function.addFnAttr("tune-cpu", processor.name);
  }
  auto *kernelsType = llvm::ArrayType::get(llvm::PointerType::get(context, 0), kernels.size());
  define(*module, "bundleKernels", llvm::ConstantArray::get(kernelsType, kernels));
  define(*module, "bundleTables", constantOf(context, tables.data(), tables.size()));
  define(*module, "bundleImage", constantOf(context, &image, sizeof(image)));
  exportOnlyEntries(*module, name);

  SmallVector<char, 0> object;
  llvm::raw_svector_ostream out(object);
  llvm::legacy::PassManager passes;
  generator->addPassesToEmitFile(passes, out, nullptr, llvm::CodeGenFileType::ObjectFile);
  passes.run(*module);
  return object;
}

} // namespace gradus
