#include "interpreter/cpu/LoopAddresses.h"

#include "ir/Support.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/Local.h"

#include <map>

namespace gradus {
namespace {

/// Indices with their factors in bytes, which wrap as addresses do.
using Terms = SmallVector<std::pair<llvm::Value *, uint64_t>, 4>;

/// A pointer plus the terms that a loop leaves as they are, those that it changes, and a constant.
struct Address {
  const llvm::Loop &loop;
  llvm::Value *pointer;
  Terms fixed, moving;
  uint64_t constant = 0;

  /// Gives whether `pointer` is now from outside the loop.
  bool takeApart(const llvm::DataLayout &layout) {
    while (!loop.isLoopInvariant(pointer)) {
      auto *step = llvm::dyn_cast<llvm::GetElementPtrInst>(pointer);
      if (!step || !isPlain(*step))
        return false;
      add(step->getOperand(1), layout.getTypeAllocSize(step->getSourceElementType()));
      pointer = step->getPointerOperand();
    }
    return true;
  }

private:
  static bool isPlain(const llvm::GetElementPtrInst &step) {
    return step.getType()->isPointerTy() && step.getNumIndices() == 1 && step.getOperand(1)->getType()->isIntegerTy(64);
  }

  void add(llvm::Value *index, uint64_t factor) {
    if (auto *known = llvm::dyn_cast<llvm::ConstantInt>(index)) {
      constant += factor * known->getZExtValue();
      return;
    }
    auto *binary = llvm::dyn_cast<llvm::BinaryOperator>(index);
    auto *right = binary ? llvm::dyn_cast<llvm::ConstantInt>(binary->getOperand(1)) : nullptr;
    // Of what is computed outside, only constants are taken out, so that neighbouring addresses share a register.
    bool isInside = !loop.isLoopInvariant(index);
    if (right && binary->getOpcode() == llvm::Instruction::Mul)
      return add(binary->getOperand(0), factor * right->getZExtValue());
    if (binary && (isInside || right) && binary->getOpcode() == llvm::Instruction::Add) {
      add(binary->getOperand(0), factor);
      return add(binary->getOperand(1), factor);
    }
    (isInside ? moving : fixed).emplace_back(index, factor);
  }
};

llvm::Value *emitSum(llvm::IRBuilder<> &ir, llvm::Value *pointer, const Terms &terms) {
  for (auto [index, factor] : terms)
    pointer = ir.CreatePtrAdd(pointer, ir.CreateMul(index, ir.getInt64(factor)));
  return pointer;
}

void hoistFrom(const llvm::Loop &loop, SmallVector<llvm::WeakTrackingVH> &replaced) {
  std::vector<std::pair<llvm::Instruction *, Address>> addresses;
  for (llvm::BasicBlock *block : loop.blocks())
    for (llvm::Instruction &step : *block)
      if (Address address{loop, &step};
          llvm::isa<llvm::GetElementPtrInst>(step) && address.takeApart(step.getModule()->getDataLayout()))
        addresses.emplace_back(&step, std::move(address));

  llvm::IRBuilder<> before(loop.getLoopPredecessor()->getTerminator());
  std::map<std::pair<llvm::Value *, Terms>, llvm::Value *> starts;
  for (auto &[step, address] : addresses) {
    llvm::Value *&start = starts[{address.pointer, address.fixed}];
    if (!start)
      start = before.CreateFreeze(emitSum(before, address.pointer, address.fixed));
    llvm::IRBuilder<> inside(step);
    step->replaceAllUsesWith(
        inside.CreatePtrAdd(emitSum(inside, start, address.moving), inside.getInt64(address.constant)));
    replaced.emplace_back(step);
  }
}

} // namespace

void hoistLoopAddresses(llvm::Function &function) {
  llvm::DominatorTree dominators(function);
  llvm::LoopInfo loops(dominators);
  for (const llvm::Loop *loop : loops.getLoopsInPreorder()) {
    SmallVector<llvm::WeakTrackingVH> replaced;
    if (loop->isInnermost() && loop->getLoopPredecessor())
      hoistFrom(*loop, replaced);
    llvm::RecursivelyDeleteTriviallyDeadInstructionsPermissive(replaced);
  }
}

} // namespace gradus
