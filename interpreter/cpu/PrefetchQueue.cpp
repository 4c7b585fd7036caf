#include "interpreter/cpu/PrefetchQueue.h"

#include "ir/Tensor.h"

namespace gradus {

void PrefetchQueue::Pace::emitStep(IRBuilder &ir, Register entries, Register step) const {
  llvm::Type *ofStep = llvm::ArrayType::get(ir.getPtrTy(), linesPerStep);
  for (int64_t line = 0; line < linesPerStep; ++line)
    emitPrefetch(ir, ir.CreateLoad(ir.getPtrTy(), ir.CreateGEP(ofStep, entries, {step, ir.getInt64(line)})), 0);
}

PrefetchQueue::PrefetchQueue(IRBuilder &ir, Pace pace)
    : pace(pace), ir(ir), list(llvm::Constant::getNullValue(ir.getPtrTy())) {
  if (!pace.capacity())
    return;
  list = emitStackSlot(ir, llvm::ArrayType::get(ir.getPtrTy(), pace.capacity()));
  count = emitStackSlot(ir, ir.getInt64Ty());
  // Any address that is in the cache will do.
  emitFor(ir, ir.getInt64(0), ir.getInt64(pace.capacity()), 1,
          [&](Register entry) { ir.CreateStore(count, ir.CreateGEP(ir.getPtrTy(), list, entry)); });
}

void PrefetchQueue::clear() const {
  if (count)
    ir.CreateStore(ir.getInt64(0), count);
}

void PrefetchQueue::push(Register first, int64_t bytes) const {
  auto askNow = [&] { emitPrefetches(ir, first, bytes); };
  if (!count)
    return askNow();
  int64_t lines = llvm::divideCeil(bytes, CacheLine);
  Register used = ir.CreateLoad(ir.getInt64Ty(), count);
  auto enqueue = [&] {
    Register entry = ir.CreateGEP(ir.getPtrTy(), list, used);
    for (int64_t line = 0; line < lines; ++line)
      ir.CreateStore(ir.CreatePtrAdd(first, ir.getInt64(line * CacheLine)),
                     ir.CreateConstGEP1_64(ir.getPtrTy(), entry, line));
    ir.CreateStore(ir.CreateAdd(used, ir.getInt64(lines)), count);
  };
  emitIf(ir, ir.CreateICmpSLE(used, ir.getInt64(pace.capacity() - lines)), enqueue, askNow);
}

} // namespace gradus
