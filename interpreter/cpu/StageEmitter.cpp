#include "interpreter/cpu/StageEmitter.h"

#include "interpreter/codegen/Math.h"
#include "interpreter/cpu/ProductEmitter.h"
#include "interpreter/cpu/ReadAhead.h"
#include "interpreter/cpu/ScatterEmitter.h"
#include "interpreter/cpu/TransformEmitter.h"
#include "interpreter/cpu/TransposingMap.h"

#include "llvm/IR/Module.h"

namespace gradus {
namespace {

/// Every kind of stage but a tiled product.
class LoopEmitter {
public:
  LoopEmitter(IRBuilder &ir, const Stage &stage, const KernelArguments &range)
      : ir(ir), stage(stage), range(range), roots(stage.allRoots()) {}

  void emit(Scope scope) {
    if (stage.transposed >= 0)
      return emitTransposingMap(scope, range);
    // A single vector of columns is the same for every row, and so is all that depends on it alone.
    bool hasColumnLoop = stage.hasColumns() && (stage.rows.empty() || stage.columnCount() > stage.lanes);
    if (stage.hasColumns() && !hasColumnLoop)
      scope.bindLanes(stage.vector, ir.getInt64(0), stage.lanes, ir.getInt64(stage.columnCount()));
    auto emitRow = [&](Scope &row) { hasColumnLoop ? emitColumns(row) : emitPoint(row); };
    if (stage.vector >= 0)
      readAhead =
          ReadAhead(scope, stage.rows.empty() ? range.columnBegin : range.rowBegin, stage.rowCount() * stepsInRow());
    if (stage.rows.empty())
      return emitRow(scope);
    scope.hoist(roots);
    Registers none;
    forEachRowRun(scope, range, 0, none, [&](Scope &run, Register begin, Register end) {
      run.hoist(roots);
      prefetchFirstLookups(run, stage.rows.back(), begin, end, range.columnBegin);
      emitFor(ir, begin, end, 1, [&](Register index) {
        prefetchLookups(run, stage.rows.back(), index, end, range.columnBegin);
        Scope row = run;
        row.bind(stage.rows.back(), index);
        emitRow(row);
      });
    });
  }

private:
  using Totals = llvm::MutableArrayRef<Register>;

  /// A step is a vector of columns or of terms, and in a sweep each term.
  int64_t stepsInRow() const {
    int64_t vectors = llvm::divideCeil(stage.extent(stage.vector), stage.lanes);
    return vectors * (stage.sweep          ? stage.extent(stage.inner)
                      : stage.hasColumns() ? 1
                                           : stage.extent(ArrayRef(stage.inner).drop_back()));
  }

  void emitColumns(Scope &row) {
    row.hoist(roots);
    if (stage.sweep)
      return emitSweeps(row);
    forEachColumns(row, [&](Scope &point) { emitPoint(point); });
  }

  void emitSweeps(Scope &row) {
    auto placeOf = [&](const Scope &point, size_t number, size_t count) {
      Register first = ir.CreateMul(ir.CreateSub(point.firstLane(), range.columnBegin), ir.getInt64(count));
      return ir.CreateGEP(ir.getFloatTy(), range.scratch, ir.CreateAdd(first, ir.getInt64(number * stage.lanes)));
    };
    auto save = [&](const Scope &point, ArrayRef<Register> totals) {
      for (auto [number, total] : llvm::enumerate(totals))
        ir.CreateAlignedStore(total, placeOf(point, number, totals.size()), llvm::Align(sizeof(float)));
    };
    auto restore = [&](const Scope &point) {
      Registers totals = identities(point);
      for (auto [number, total] : llvm::enumerate(totals))
        total =
            ir.CreateAlignedLoad(total->getType(), placeOf(point, number, totals.size()), llvm::Align(sizeof(float)));
      return totals;
    };
    forEachColumns(row, [&](Scope &point) { save(point, identities(point)); });
    const Sweep &sweep = *stage.sweep;
    int variable = stage.inner[sweep.level];
    // No load is shared across a prefetch.
    int64_t stretch = sweep.level + 1 < stage.inner.size() && sharesLoads() ? stage.extent(stage.inner.back()) : 1;
    auto addTerms = [&](Scope &point, Register begin, Register end) {
      Registers totals = restore(point);
      point.hoist(stage.accumulatedRoots());
      emitFor(ir, begin, end, 1, totals, [&](Register index) {
        Scope inside = point;
        inside.bind(variable, index);
        int64_t number = 0;
        forEachInner(inside, sweep.level + 1, totals, [&](Scope &term) {
          if (number++ % stretch == 0)
            readAhead.advance(ir, stretch);
          accumulateAll(term, totals);
        });
      });
      save(point, totals);
    };
    ArrayRef<int> outer = ArrayRef(stage.inner).take_front(sweep.level);
    emitFor(ir, ir.getInt64(0), ir.getInt64(stage.extent(outer)), 1, [&](Register position) {
      Scope line = row;
      line.bindDigits(outer, position);
      line.hoist(stage.accumulatedRoots());
      Register extent = ir.getInt64(stage.extent(variable));
      emitFor(ir, ir.getInt64(0), extent, sweep.step, [&](Register begin) {
        Register end = emitMin(ir, ir.CreateAdd(begin, ir.getInt64(sweep.step)), extent);
        forEachColumns(line, [&](Scope &point) { addTerms(point, begin, end); });
      });
    });
    forEachColumns(row, [&](Scope &point) {
      Registers totals = restore(point);
      forEachUnrolled(point, totals, [&](Scope &copy, Totals own) { storeTotals(copy, own); });
    });
  }

  void forEachColumns(Scope &row, function_ref<void(Scope &)> body) {
    std::optional<int64_t> tail = stage.rows.empty() ? std::nullopt : std::optional(stage.columnCount() % stage.lanes);
    Registers none;
    forEachVector(row, stage.vector, stage.lanes, range.columnBegin, range.columnEnd, tail, none, body);
  }

  /// Whether the last inner variable is unrolled too, since neighbouring windows share loads only within one stretch of
  /// code.
  bool sharesLoads() const { return !stage.unrolled.empty() && stage.extent(stage.inner.back()) <= MaxBlockedTaps; }

  /// Runs `body` at each value of the inner variables from `depth` on.
  void forEachInner(Scope &scope, size_t depth, Registers &carried, function_ref<void(Scope &)> body) {
    constexpr int64_t MaxUnrolledExprs = 128;
    if (depth == stage.inner.size())
      return body(scope);
    scope.hoist(stage.kind == Stage::Reduce ? stage.accumulatedRoots() : roots);
    int variable = stage.inner[depth];
    int64_t extent = stage.extent(variable);
    if (variable == stage.vector)
      return forEachVector(scope, variable, stage.lanes, ir.getInt64(0), ir.getInt64(extent), extent % stage.lanes,
                           carried, body);
    auto step = [&](Register index) {
      if (depth + 1 == stage.inner.size())
        prefetchLookups(scope, variable, index, ir.getInt64(extent), nullptr);
      Scope inside = scope;
      inside.bind(variable, index);
      forEachInner(inside, depth + 1, carried, body);
    };
    if (!(depth + 1 == stage.inner.size() && sharesLoads()) &&
        stage.extent(ArrayRef(stage.inner).drop_front(depth)) * stage.extent(stage.unrolled) * stage.exprs.size() >
            MaxUnrolledExprs)
      return emitFor(ir, ir.getInt64(0), ir.getInt64(extent), 1, carried, step);
    for (int64_t index = 0; index < extent; ++index)
      step(ir.getInt64(index));
  }

  bool isZeroInIdleLanes(int expr) const {
    const Expr *load = stage.loadUnder(expr);
    return load && stage.strideOf(load->index, stage.vector) == 1;
  }

  void accumulate(Scope &scope, Totals totals) {
    for (auto [total, how] : llvm::zip(totals, stage.accumulators)) {
      Register term = scope.value(how.term), factor = how.factor < 0 ? nullptr : scope.value(how.factor),
               next = nullptr;
      if (factor && isFloating(how.dtype))
        next = emitMultiplyAdd(ir, term, factor, total);
      else
        next =
            scope.arithmetic.combine(how.combine, how.dtype, total,
                                     factor ? scope.arithmetic.combine(Combine::Mul, how.dtype, term, factor) : term);
      bool keepsIdleLanes = stage.hasColumns() || (how.combine == Combine::Add && isZeroInIdleLanes(how.term) &&
                                                   (!factor || isZeroInIdleLanes(how.factor)));
      total = scope.activeLanes() && !keepsIdleLanes ? ir.CreateSelect(scope.activeLanes(), next, total) : next;
    }
  }

  void accumulateAll(Scope &point, Totals totals) {
    point.hoist(stage.accumulatedRoots());
    forEachUnrolled(point, totals, [&](Scope &copy, Totals own) { accumulate(copy, own); });
  }

  Registers identities(const Scope &scope) const {
    Registers totals;
    for (int64_t copy = 0; copy < stage.extent(stage.unrolled); ++copy)
      for (const Accumulator &how : stage.accumulators) {
        Register identity = scope.arithmetic.constant(identityOf(how.combine, how.dtype), how.dtype);
        totals.push_back(stage.vector < 0 ? identity : ir.CreateVectorSplat(stage.lanes, identity));
      }
    return totals;
  }

  /// The work for one row and one vector of columns.
  void emitPoint(Scope &scope) {
    if (stage.hasColumns())
      readAhead.advance(ir);
    if (stage.kind == Stage::Check)
      return emitCheck(scope);
    if (stage.transform)
      return emitTransform(scope);
    if (stage.interleaves())
      return emitInterleaved(scope);
    if (stage.kind == Stage::Map)
      return forEachUnrolled(scope, {}, [](Scope &copy, Totals) { copy.storeResults(); });
    Registers totals = identities(scope);
    forEachInner(scope, 0, totals, [&](Scope &point) {
      if (!stage.hasColumns())
        readAhead.advance(ir);
      accumulateAll(point, totals);
      if (stage.kind == Stage::Scatter)
        return emitScatter(point);
      if (stage.kind == Stage::Reduce)
        return;
      point.bindAccumulators(totals);
      point.storeResults();
    });
    if (stage.kind == Stage::Reduce)
      forEachUnrolled(scope, totals, [&](Scope &copy, Totals own) { storeTotals(copy, own); });
  }

  void emitInterleaved(Scope &scope) {
    scope.hoist(roots);
    SmallVector<Registers> values(stage.stores.size());
    forEachUnrolled(scope, {}, [&](Scope &copy, Totals) {
      for (auto [parts, store] : llvm::zip(values, stage.stores))
        parts.push_back(copy.value(store.value));
    });
    Scope first = scope;
    first.bind(stage.unrolled[0], ir.getInt64(0));
    for (auto [parts, store] : llvm::zip(values, stage.stores))
      first.storeInterleaved(store.slot, store.index, parts);
  }

  /// Calls `body` for each value of the unrolled variables, with that value's accumulators.
  void forEachUnrolled(const Scope &scope, Totals totals, function_ref<void(Scope &, Totals)> body) {
    for (int64_t number = 0; number < stage.extent(stage.unrolled); ++number) {
      Scope copy = scope;
      copy.bindDigits(stage.unrolled, ir.getInt64(number));
      body(copy, totals.slice(number * stage.accumulators.size(), stage.accumulators.size()));
    }
  }

  void storeTotals(Scope &scope, Totals totals) {
    if (stage.vector >= 0 && !stage.hasColumns())
      for (auto [total, how] : llvm::zip(totals, stage.accumulators))
        total = scope.arithmetic.combineLanes(how.combine, how.dtype, total);
    scope.bindAccumulators(totals);
    scope.storeResults();
  }

  void emitCheck(Scope &point) {
    Register failed = ir.CreateNot(point.value(stage.condition));
    if (point.activeLanes())
      failed = ir.CreateAnd(failed, point.activeLanes());
    failed = ir.CreateBitCast(failed, ir.getIntNTy(stage.lanes));
    emitIf(ir, ir.CreateIsNotNull(failed), [&] {
      Scope cold = point;
      Register offender = cold.value(stage.offender);
      if (stage.vector >= 0)
        offender =
            ir.CreateExtractElement(offender, ir.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, failed, ir.getTrue()));
      int report = stage.slots.size() - 1;
      ir.CreateStore(ir.getInt64(1), cold.address(report, 0));
      ir.CreateStore(offender, cold.address(report, 1));
    });
  }

  IRBuilder &ir;
  const Stage &stage;
  const KernelArguments &range;
  SmallVector<int> roots;
  ReadAhead readAhead;
};

} // namespace

void forEachRowRun(const Scope &scope, const KernelArguments &range, int64_t maxLength, Registers &carried,
                   function_ref<void(Scope &, Register begin, Register end)> body) {
  IRBuilder &ir = scope.ir;
  ArrayRef<int> rows = scope.stage.rows;
  Register extent = ir.getInt64(scope.stage.extent(rows.back()));
  emitWhile(ir, range.rowBegin, range.rowEnd, carried, [&](Register row) {
    Scope run = scope;
    Register begin = row, length = ir.CreateSub(range.rowEnd, row);
    if (rows.size() > 1) {
      run.bindDigits(rows.drop_back(), ir.CreateUDiv(row, extent));
      begin = ir.CreateURem(row, extent);
      length = emitMin(ir, length, ir.CreateSub(extent, begin));
    }
    if (maxLength)
      length = emitMin(ir, length, ir.getInt64(maxLength));
    body(run, begin, ir.CreateAdd(begin, length));
    return ir.CreateAdd(row, length);
  });
}

void forEachVector(const Scope &scope, int variable, unsigned lanes, Register begin, Register end,
                   std::optional<int64_t> tail, Registers &carried, function_ref<void(Scope &)> body) {
  IRBuilder &ir = scope.ir;
  auto emitVector = [&](Register first, Register count) {
    Scope inside = scope;
    inside.bindLanes(variable, first, lanes, count);
    body(inside);
  };
  Register wholeEnd = tail == 0 ? end : ir.CreateSub(end, ir.CreateURem(ir.CreateSub(end, begin), ir.getInt64(lanes)));
  if (scope.stage.extent(variable) > lanes || tail == 0)
    emitFor(ir, begin, wholeEnd, lanes, carried, [&](Register first) { emitVector(first, nullptr); });
  else
    wholeEnd = begin;
  // A loop of at most one trip.
  if (tail != 0)
    emitFor(ir, wholeEnd, end, lanes, carried,
            [&](Register first) { emitVector(first, tail ? ir.getInt64(*tail) : ir.CreateSub(end, first)); });
}

llvm::Function &createFunction(llvm::Module &module, StringRef name, ArrayRef<llvm::Type *> parameters) {
  auto *type = llvm::FunctionType::get(llvm::Type::getVoidTy(module.getContext()), parameters, false);
  auto linkage = name.empty() ? llvm::Function::InternalLinkage : llvm::Function::ExternalLinkage;
  llvm::Function &function = *llvm::Function::Create(type, linkage, name, module);
  function.setDoesNotThrow();
  function.addFnAttr("prefer-vector-width", "512");
  llvm::BasicBlock::Create(module.getContext(), "", &function);
  return function;
}

void emitStage(llvm::Module &module, StringRef name, const Stage &stage, const Machine &machine) {
  IRBuilder ir(module.getContext());
  llvm::Type *index = ir.getInt64Ty();
  llvm::Function &kernel = createFunction(module, name, {ir.getPtrTy(), index, index, index, index, ir.getPtrTy()});
  ir.SetInsertPoint(&kernel.getEntryBlock());
  KernelArguments range{kernel.getArg(1), kernel.getArg(2), kernel.getArg(3), kernel.getArg(4), kernel.getArg(5)};
  Scope scope(ir, machine.target, stage, kernel.getArg(0));
  if (stage.tile)
    emitProduct(scope, range, machine);
  else if (stage.hasOwners)
    emitOwnedScatter(scope, range);
  else
    LoopEmitter(ir, stage, range).emit(scope);
  ir.CreateRetVoid();
}

} // namespace gradus
