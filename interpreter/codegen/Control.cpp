#include "interpreter/codegen/Control.h"

#include "ir/Tensor.h"

namespace gradus {

static llvm::BasicBlock *newBlock(IRBuilder &ir) {
  return llvm::BasicBlock::Create(ir.getContext(), "", ir.GetInsertBlock()->getParent());
}

std::optional<int64_t> knownValue(Register index) {
  auto *constant = llvm::dyn_cast<llvm::ConstantInt>(index);
  return constant ? std::optional(constant->getSExtValue()) : std::nullopt;
}

void emitWhile(IRBuilder &ir, Register begin, Register end, Registers &carried, function_ref<Register(Register)> body) {
  Register isEntered = ir.CreateICmpSLT(begin, end);
  if (knownValue(isEntered) == 0)
    return;
  llvm::BasicBlock *before = ir.GetInsertBlock(), *head = newBlock(ir);
  ir.SetInsertPoint(head);
  Registers initial = carried;
  SmallVector<llvm::PHINode *> phis;
  llvm::PHINode *index = ir.CreatePHI(begin->getType(), 2);
  for (Register &value : carried)
    value = phis.emplace_back(ir.CreatePHI(value->getType(), 2));
  Register next = body(index);

  llvm::BasicBlock *last = ir.GetInsertBlock(), *after = newBlock(ir);
  ir.CreateCondBr(ir.CreateICmpSLT(next, end), head, after);
  ir.SetInsertPoint(before);
  bool mayBeSkipped = !knownValue(isEntered);
  mayBeSkipped ? ir.CreateCondBr(isEntered, head, after) : ir.CreateBr(head);
  index->addIncoming(begin, before);
  index->addIncoming(next, last);
  ir.SetInsertPoint(after);
  for (auto [phi, first, value] : llvm::zip(phis, initial, carried)) {
    phi->addIncoming(first, before);
    phi->addIncoming(value, last);
    if (mayBeSkipped) {
      llvm::PHINode *merged = ir.CreatePHI(value->getType(), 2);
      merged->addIncoming(first, before);
      merged->addIncoming(value, last);
      value = merged;
    }
  }
}

void emitFor(IRBuilder &ir, Register begin, Register end, int64_t step, Registers &carried,
             function_ref<void(Register)> body) {
  std::optional<int64_t> first = knownValue(begin), limit = knownValue(end);
  if (first && limit && *first < *limit && *first + step >= *limit)
    return body(begin);
  emitWhile(ir, begin, end, carried, [&](Register index) {
    body(index);
    return ir.CreateNSWAdd(index, ir.getInt64(step));
  });
}

void emitFor(IRBuilder &ir, Register begin, Register end, int64_t step, function_ref<void(Register)> body) {
  Registers none;
  emitFor(ir, begin, end, step, none, body);
}

void emitIf(IRBuilder &ir, Register condition, function_ref<void()> whenTrue, function_ref<void()> whenFalse) {
  if (std::optional<int64_t> known = knownValue(condition)) {
    if (function_ref<void()> taken = *known ? whenTrue : whenFalse)
      taken();
    return;
  }
  llvm::BasicBlock *first = newBlock(ir), *second = whenFalse ? newBlock(ir) : nullptr, *after = newBlock(ir);
  ir.CreateCondBr(condition, first, second ? second : after);
  for (auto [block, emit] : {std::pair(first, whenTrue), std::pair(second, whenFalse)})
    if (block) {
      ir.SetInsertPoint(block);
      emit();
      ir.CreateBr(after);
    }
  ir.SetInsertPoint(after);
}

void emitPrefetch(IRBuilder &ir, Register pointer, int64_t bytes, bool forWriting) {
  Register access = ir.getInt32(forWriting), toNearestCache = ir.getInt32(3), data = ir.getInt32(1);
  ir.CreateIntrinsic(llvm::Intrinsic::prefetch, {ir.getPtrTy()},
                     {ir.CreatePtrAdd(pointer, ir.getInt64(bytes)), access, toNearestCache, data});
}

void emitPrefetches(IRBuilder &ir, Register first, int64_t bytes, bool forWriting) {
  for (int64_t offset = 0; offset < bytes; offset += CacheLine)
    emitPrefetch(ir, first, offset, forWriting);
}

Register emitStackSlot(IRBuilder &ir, llvm::Type *type) {
  llvm::BasicBlock &entry = ir.GetInsertBlock()->getParent()->getEntryBlock();
  return IRBuilder(&entry, entry.begin()).CreateAlloca(type);
}

Register emitMin(IRBuilder &ir, Register a, Register b) { return ir.CreateSelect(ir.CreateICmpSLT(a, b), a, b); }

} // namespace gradus
