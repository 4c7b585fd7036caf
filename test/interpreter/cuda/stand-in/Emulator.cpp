#include "test/interpreter/cuda/stand-in/Emulator.h"

#include "test/interpreter/cuda/stand-in/StandIn.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"

/// Saves the registers that a call preserves, and goes on from another stack. `swapcontext` makes a system call, which
/// takes a hundred times as long.
extern "C" void switchStack(void **save, void *resume);
asm(R"(
.pushsection .text
.hidden switchStack
.globl switchStack
switchStack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
.popsection)");

namespace standin {
namespace {

constexpr unsigned WarpThreads = 32;

struct Thread {
  enum State : uint8_t { Ready, InShuffle, AtBarrier, Ended } state;
  void *stack;
  uint32_t offered, received;
  unsigned partner;
};

/// The block that is running.
struct Block {
  const Kernel *kernel;
  void *const *arguments;
  unsigned number, thread;
  void *scheduler;
  Thread threads[BlockThreads];
} block;

void pause(Thread::State state) {
  Thread &thread = block.threads[block.thread];
  thread.state = state;
  switchStack(&thread.stack, block.scheduler);
}

void runThread() {
  block.kernel->entry(block.arguments);
  pause(Thread::Ended);
}

// What the kernels call.
unsigned threadNumber() { return block.thread; }
unsigned blockNumber() { return block.number; }
void barrier() { pause(Thread::AtBarrier); }
uint32_t shuffle(uint32_t mask, uint32_t value, unsigned bits, unsigned clamp) {
  require(mask == UINT32_MAX && bits < WarpThreads && clamp == WarpThreads - 1, "a shuffle spans one whole warp");
  Thread &thread = block.threads[block.thread];
  thread.offered = value;
  thread.partner = block.thread ^ bits;
  pause(Thread::InShuffle);
  return thread.received;
}
void checkAlignment(uint64_t address, uint64_t bytes) { require(address % bytes == 0, "a vector access is aligned"); }

/// Whether the threads wait in `state`, which all or none of them must.
bool allWait(llvm::ArrayRef<Thread> threads, Thread::State state) {
  size_t count = llvm::count_if(threads, [&](const Thread &thread) { return thread.state == state; });
  require(count == 0 || count == threads.size(), "all threads reach a shuffle or a barrier");
  return count;
}

void runWarp(unsigned first) {
  llvm::MutableArrayRef<Thread> warp(block.threads + first, WarpThreads);
  while (true) {
    for (block.thread = first + WarpThreads; block.thread-- > first;)
      switchStack(&block.scheduler, block.threads[block.thread].stack);
    if (!allWait(warp, Thread::InShuffle))
      return;
    for (Thread &thread : warp)
      thread.received = block.threads[thread.partner].offered;
  }
}

/// Gives a kernel an entry that takes its arguments from an array, and checks of its vectors' alignment.
void adapt(llvm::Function &kernel) {
  llvm::Module &module = *kernel.getParent();
  llvm::IRBuilder<> ir(module.getContext());
  for (llvm::Instruction &access : llvm::instructions(kernel))
    if (llvm::Value *address = llvm::getLoadStorePointerOperand(&access);
        address && getLoadStoreType(&access)->isVectorTy()) {
      ir.SetInsertPoint(&access);
      ir.CreateCall(module.getOrInsertFunction("checkAlignment", ir.getVoidTy(), ir.getPtrTy(), ir.getInt64Ty()),
                    {address, ir.getInt64(getLoadStoreAlignment(&access).value())});
    }
  auto *entry = llvm::Function::Create(llvm::FunctionType::get(ir.getVoidTy(), ir.getPtrTy(), false),
                                       llvm::Function::ExternalLinkage, "enter." + kernel.getName(), module);
  ir.SetInsertPoint(llvm::BasicBlock::Create(ir.getContext(), "", entry));
  llvm::SmallVector<llvm::Value *> arguments;
  for (size_t index = 0; index < kernel.arg_size(); ++index)
    arguments.push_back(ir.CreateLoad(ir.getPtrTy(), ir.CreateConstGEP1_64(ir.getPtrTy(), entry->getArg(0), index)));
  ir.CreateCall(&kernel, arguments);
  ir.CreateRetVoid();
}

} // namespace

Module::Module(const char *ptx) {
  std::string source;
  for (llvm::StringRef line : llvm::split(ptx, '\n'))
    if (line.consume_front("//|"))
      source += line.str() + '\n';
  auto context = std::make_unique<llvm::LLVMContext>();
  llvm::SMDiagnostic problem;
  std::unique_ptr<llvm::Module> module = llvm::parseAssemblyString(source, problem, *context);
  require(module && !llvm::verifyModule(*module, &llvm::errs()), "the kernels are valid LLVM IR");

  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  llvm::orc::JITTargetMachineBuilder host = llvm::cantFail(llvm::orc::JITTargetMachineBuilder::detectHost());
  host.setCodeGenOptLevel(llvm::CodeGenOptLevel::None);
  jit = llvm::cantFail(llvm::orc::LLJITBuilder()
                           .setJITTargetMachineBuilder(host)
                           .setPlatformSetUp(llvm::orc::setUpInactivePlatform)
                           .create());
  module->setTargetTriple(jit->getTargetTriple().str());
  module->setDataLayout(jit->getDataLayout());

  for (llvm::Function &function : *module)
    if (!function.isDeclaration())
      kernels[function.getName().str()].parameters = function.arg_size();
  for (const auto &[name, kernel] : kernels)
    adapt(*module->getFunction(name));

  llvm::orc::SymbolMap symbols;
  auto provide = [&](llvm::StringRef name, auto *function) {
    std::string plain = name.substr(name.rfind("nvvm") + 1).str();
    if (llvm::Function *declared = module->getFunction(name)) {
      declared->setName(plain);
      declared->setAttributes({});
      symbols[jit->mangleAndIntern(plain)] = {llvm::orc::ExecutorAddr::fromPtr(function),
                                              llvm::JITSymbolFlags::Exported};
    }
  };
  provide("llvm.nvvm.read.ptx.sreg.tid.x", threadNumber);
  provide("llvm.nvvm.read.ptx.sreg.ctaid.x", blockNumber);
  provide("llvm.nvvm.barrier0", barrier);
  provide("llvm.nvvm.shfl.sync.bfly.i32", shuffle);
  provide("checkAlignment", checkAlignment);
  llvm::cantFail(jit->getMainJITDylib().define(llvm::orc::absoluteSymbols(std::move(symbols))));
  llvm::cantFail(jit->addIRModule({std::move(module), std::move(context)}));
  for (auto &[name, kernel] : kernels)
    kernel.entry = llvm::cantFail(jit->lookup("enter." + name)).toPtr<decltype(kernel.entry)>();
}

Module::~Module() = default;

void runGrid(const Kernel &kernel, unsigned blocks, void *const *arguments) {
  // No multiple of a page, so that the tops of the stacks do not share cache sets.
  constexpr size_t StackWords = (1 << 16) + 24, SavedRegisters = 6;
  alignas(16) static void *stacks[BlockThreads][StackWords];
  block.kernel = &kernel;
  block.arguments = arguments;
  for (block.number = blocks; block.number--;) {
    for (auto [thread, stack] : llvm::zip(block.threads, stacks)) {
      stack[StackWords - 2] = reinterpret_cast<void *>(runThread);
      thread = {Thread::Ready, static_cast<void *>(&stack[StackWords - 2 - SavedRegisters])};
    }
    do
      for (unsigned first = 0; first < BlockThreads; first += WarpThreads)
        runWarp(first);
    while (allWait(block.threads, Thread::AtBarrier));
  }
}

} // namespace standin
