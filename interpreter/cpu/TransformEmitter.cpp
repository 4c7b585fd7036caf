#include "interpreter/cpu/TransformEmitter.h"

#include "interpreter/codegen/Math.h"

namespace gradus {
namespace {

/// The variables of the first axis and of the last, of `size` values. With only one axis there are none of the first.
std::pair<ArrayRef<int>, ArrayRef<int>> byAxis(const Stage &stage, ArrayRef<int> variables, int64_t size) {
  size_t count = 1;
  while (stage.extent(variables.take_back(count)) < size)
    ++count;
  return {variables.drop_back(count), variables.take_back(count)};
}

/// A tile touches more streams than the processor follows, so each access asks for the same place in the next tile.
void prefetchNextTile(Scope &point, SlotAccess access) {
  const Stage &stage = point.stage;
  const Slot &slot = stage.slots[access.slot];
  if (stage.rows.empty() || !slot.isLarge() || stage.strideOf(*access.index, stage.vector) != 1)
    return;
  int64_t step = access.index->factorOf(stage.rows.back()) * byteSize(slot.dtype);
  emitPrefetch(point.ir, point.address(access.slot, *access.index), step, slot.isWritten);
}

Registers multiply(IRBuilder &ir, const Transform &transform, ArrayRef<Register> terms) {
  Registers results;
  for (ArrayRef<double> rest = transform.matrix; !rest.empty(); rest = rest.drop_front(terms.size())) {
    // A term that needs no multiplication goes first.
    size_t plain = llvm::find(rest.take_front(terms.size()), 1.0) - rest.begin();
    Register total = plain < terms.size() ? terms[plain] : nullptr;
    for (auto [column, term] : llvm::enumerate(terms)) {
      if (column == plain || rest[column] == 0)
        continue;
      Register entry = llvm::ConstantFP::get(term->getType(), rest[column]);
      total = total ? emitMultiplyAdd(ir, term, entry, total) : ir.CreateFMul(term, entry);
    }
    results.push_back(total ? total : llvm::Constant::getNullValue(terms[0]->getType()));
  }
  return results;
}

} // namespace

// Two axes take two loops with a few lines of stack between them, which keeps the code short and spills nothing.
void emitTransform(Scope &scope) {
  IRBuilder &ir = scope.ir;
  const Stage &stage = scope.stage;
  const Transform &transform = *stage.transform;
  auto [firstTerms, lastTerms] = byAxis(stage, stage.inner, transform.terms());
  auto [firstResults, lastResults] = byAxis(stage, stage.unrolled, transform.results);
  llvm::Type *type = scope.spread(llvm::ConstantFP::get(ir.getFloatTy(), 0))->getType();
  Register zero = llvm::Constant::getNullValue(type);
  auto magnitudeOf = [&](Register x) { return ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x); };
  // The size of the noise, which every term adds to.
  Registers floor{zero};
  auto termsAlong = [&](Scope &line, ArrayRef<int> variables) {
    line.hoist(stage.accumulatedRoots());
    Registers terms;
    for (int64_t step = 0; step < transform.terms(); ++step) {
      Scope point = line;
      point.bindDigits(variables, ir.getInt64(step));
      terms.push_back(point.value(stage.accumulators[0].term));
      if (const Expr *load = stage.loadUnder(stage.accumulators[0].term))
        prefetchNextTile(point, {load->source, &load->index});
    }
    if (transform.noise > 0) {
      Register size = magnitudeOf(terms[0]);
      for (Register term : llvm::drop_begin(terms))
        size = ir.CreateFAdd(size, magnitudeOf(term));
      floor[0] = emitMultiplyAdd(ir, size, llvm::ConstantFP::get(type, transform.noise), floor[0]);
    }
    return terms;
  };
  SmallVector<SlotAccess> stored = stage.accesses(stage.storedRoots());
  auto storeLine = [&, variables = lastResults](Scope &line, ArrayRef<Register> terms) {
    line.hoist(stage.storedRoots());
    for (auto [step, result] : llvm::enumerate(multiply(ir, transform, terms))) {
      Scope point = line;
      point.bindDigits(variables, ir.getInt64(step));
      point.bindAccumulators(transform.noise > 0
                                 ? ir.CreateSelect(ir.CreateFCmpOLT(magnitudeOf(result), floor[0]), zero, result)
                                 : result);
      point.storeResults();
      for (SlotAccess access : stored)
        prefetchNextTile(point, access);
    }
  };
  if (firstTerms.empty())
    return storeLine(scope, termsAlong(scope, lastTerms));

  auto *lineType = llvm::ArrayType::get(type, transform.terms());
  Register halfway = emitStackSlot(ir, llvm::ArrayType::get(lineType, transform.results));
  scope.hoist(stage.accumulatedRoots());
  emitFor(ir, ir.getInt64(0), ir.getInt64(transform.terms()), 1, floor,
          [&, first = firstTerms, last = lastTerms](Register column) {
            Scope line = scope;
            line.bindDigits(last, column);
            for (auto [row, result] : llvm::enumerate(multiply(ir, transform, termsAlong(line, first))))
              ir.CreateStore(result, ir.CreateGEP(lineType, halfway, {ir.getInt64(row), column}));
          });
  scope.hoist(stage.storedRoots());
  emitFor(ir, ir.getInt64(0), ir.getInt64(transform.results), 1, [&, first = firstResults](Register row) {
    Scope line = scope;
    line.bindDigits(first, row);
    Registers terms;
    for (int64_t column = 0; column < transform.terms(); ++column)
      terms.push_back(ir.CreateLoad(type, ir.CreateGEP(lineType, halfway, {row, ir.getInt64(column)})));
    storeLine(line, terms);
  });
}

} // namespace gradus
