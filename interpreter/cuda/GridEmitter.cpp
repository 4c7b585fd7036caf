#include "interpreter/cuda/GridEmitter.h"

#include "interpreter/codegen/Math.h"
#include "interpreter/codegen/Scope.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/Module.h"

namespace gradus::cuda {
namespace {

constexpr unsigned SharedAddressSpace = 3;

/// Where the kernel's thread is. All are `i64` but the pointer.
struct Place {
  Register block;
  Register thread;
  Register failureFlag;
};

class GridEmitter {
public:
  GridEmitter(IRBuilder &ir, const Grid &grid, Place place) : ir(ir), grid(grid), stage(grid.stage), place(place) {}

  void emit(Scope scope) {
    if (stage.kind == Stage::Reduce)
      return emitReduction(scope);
    Register position = ir.CreateAdd(ir.CreateMul(place.block, ir.getInt64(BlockThreads)), place.thread);
    emitIf(ir, ir.CreateICmpULT(position, ir.getInt64(grid.threads())), [&] {
      if (stage.kind == Stage::Sort)
        return emitMerge(scope, position);
      auto [member, row] = divide(position, stage.rowCount() / grid.lanes, grid.threads());
      bind(scope, stage.rows, row, grid.lanes);
      if (stage.kind == Stage::Map)
        scope.storeResults();
      else if (stage.kind == Stage::Check)
        emitCheck(scope);
      else if (stage.kind == Stage::Scan)
        emitScan(scope);
      else
        emitScatter(scope, member);
    });
  }

private:
  /// The quotient and the remainder of a number below `limit`. A GPU divides 32 bits much faster than 64.
  std::pair<Register, Register> divide(Register number, int64_t divisor, int64_t limit) const {
    if (limit <= divisor)
      return {ir.getInt64(0), number};
    llvm::Type *type = ir.getIntNTy(limit <= INT32_MAX ? 32 : 64);
    Register narrow = ir.CreateTrunc(number, type), by = llvm::ConstantInt::get(type, divisor);
    Register quotient = ir.CreateUDiv(narrow, by);
    return {ir.CreateZExt(quotient, ir.getInt64Ty()),
            ir.CreateZExt(ir.CreateSub(narrow, ir.CreateMul(quotient, by)), ir.getInt64Ty())};
  }

  /// Binds `variables` to the point, or the vector of points, that has the number `position`.
  void bind(Scope &scope, ArrayRef<int> variables, Register position, int64_t lanes = 1) const {
    int64_t limit = stage.extent(variables) / lanes;
    for (int variable : llvm::reverse(variables)) {
      int64_t width = std::exchange(lanes, 1), extent = stage.extent(variable) / width;
      auto [rest, digit] = divide(position, extent, limit);
      width > 1 ? scope.bindLanes(variable, ir.CreateMul(digit, ir.getInt64(width)), width)
                : scope.bind(variable, digit);
      position = rest;
      limit /= extent;
    }
  }

  void forEachInner(const Scope &row, Register begin, Register end, int64_t step, Registers &carried,
                    function_ref<void(Scope &)> body) const {
    emitFor(ir, begin, end, step, carried, [&](Register position) {
      Scope point = row;
      bind(point, stage.inner, position, grid.lanes);
      body(point);
    });
  }

  Register innerTrips() const { return ir.getInt64(stage.extent(stage.inner) / grid.lanes); }

  Registers identities(const Scope &scope) const {
    Registers totals;
    for (const Accumulator &how : stage.accumulators) {
      Register identity = scope.arithmetic.constant(identityOf(how.combine, how.dtype), how.dtype);
      totals.push_back(grid.lanes > 1 ? ir.CreateVectorSplat(grid.lanes, identity) : identity);
    }
    return totals;
  }

  void accumulate(Scope &point, Registers &totals) const {
    for (auto [total, how] : llvm::zip(totals, stage.accumulators)) {
      Register term = point.value(how.term), factor = how.factor < 0 ? nullptr : point.value(how.factor);
      if (factor && isFloating(how.dtype)) {
        total = emitMultiplyAdd(ir, term, factor, total);
        continue;
      }
      term = factor ? point.arithmetic.combine(Combine::Mul, how.dtype, term, factor) : term;
      total = point.arithmetic.combine(how.combine, how.dtype, total, term);
    }
  }

  /// The value of the thread in this warp whose number differs in `bit`.
  Register exchange(Register value, int64_t bit) const {
    llvm::Type *type = value->getType(), *bits = ir.getIntNTy(type->getScalarSizeInBits());
    Register whole = ir.CreateZExt(ir.CreateBitCast(value, bits), ir.getInt64Ty()), result = ir.getInt64(0);
    for (unsigned shift = 0; shift < type->getScalarSizeInBits(); shift += 32) {
      Register word = ir.CreateIntrinsic(llvm::Intrinsic::nvvm_shfl_sync_bfly_i32, {},
                                         {ir.getInt32(-1), ir.CreateTrunc(ir.CreateLShr(whole, shift), ir.getInt32Ty()),
                                          ir.getInt32(bit), ir.getInt32(WarpThreads - 1)});
      result = ir.CreateOr(result, ir.CreateShl(ir.CreateZExt(word, ir.getInt64Ty()), shift));
    }
    return ir.CreateBitCast(ir.CreateTrunc(result, bits), type);
  }

  /// One of eight bytes for each thread of the block.
  Register sharedCell(Register thread) const {
    llvm::Module &module = *ir.GetInsertBlock()->getModule();
    auto *type = llvm::ArrayType::get(ir.getInt64Ty(), BlockThreads);
    Register cells = module.getOrInsertGlobal("cells", type, [&] {
      return new llvm::GlobalVariable(module, type, false, llvm::GlobalValue::InternalLinkage,
                                      llvm::UndefValue::get(type), "cells", nullptr, llvm::GlobalValue::NotThreadLocal,
                                      SharedAddressSpace);
    });
    return ir.CreateGEP(ir.getInt64Ty(), cells, thread);
  }

  /// Combines the totals of a row's members, which are `spacing` threads apart, in a fixed order.
  Register combineMembers(const Arithmetic &arithmetic, const Accumulator &how, Register total, int64_t spacing) const {
    int64_t span = spacing * grid.members;
    for (; spacing < std::min(span, WarpThreads); spacing *= 2)
      total = arithmetic.combine(how.combine, how.dtype, total, exchange(total, spacing));
    if (spacing == span)
      return total;
    ir.CreateStore(arithmetic.toMemory(total, how.dtype), sharedCell(place.thread));
    ir.CreateIntrinsic(llvm::Intrinsic::nvvm_barrier0, {}, {});
    for (int64_t distance = spacing; distance < span; distance += spacing) {
      Register other =
          ir.CreateLoad(arithmetic.memoryType(how.dtype), sharedCell(ir.CreateXor(place.thread, distance)));
      total = arithmetic.combine(how.combine, how.dtype, total, arithmetic.fromMemory(other, how.dtype));
    }
    ir.CreateIntrinsic(llvm::Intrinsic::nvvm_barrier0, {}, {});
    return total;
  }

  /// Threads past the last row add nothing, but take part in the shuffles and barriers.
  void emitReduction(Scope &scope) const {
    int64_t rowsPerBlock = BlockThreads / grid.members, spacing = grid.membersAreAdjacent ? 1 : rowsPerBlock;
    auto [row, member] = divide(place.thread, grid.membersAreAdjacent ? grid.members : rowsPerBlock, BlockThreads);
    if (!grid.membersAreAdjacent)
      std::swap(row, member);
    row = ir.CreateAdd(ir.CreateMul(place.block, ir.getInt64(rowsPerBlock)), row);
    Register isRow = ir.CreateICmpULT(row, ir.getInt64(stage.rowCount()));
    row = ir.CreateSelect(isRow, row, ir.getInt64(0));
    bind(scope, stage.rows, row);
    scope.hoist(stage.accumulatedRoots());

    int64_t parts = grid.part < 0 ? 1 : stage.extent(grid.part);
    Register part = divide(row, stage.rowCount() / parts, stage.rowCount()).first;
    Registers totals = identities(scope);
    forEachInner(scope, ir.CreateAdd(ir.CreateMul(part, ir.getInt64(grid.members)), member),
                 ir.CreateSelect(isRow, innerTrips(), ir.getInt64(0)), parts * grid.members, totals,
                 [&](Scope &point) { accumulate(point, totals); });
    for (auto [total, how] : llvm::zip(totals, stage.accumulators)) {
      total = grid.lanes > 1 ? scope.arithmetic.combineLanes(how.combine, how.dtype, total) : total;
      total = combineMembers(scope.arithmetic, how, total, spacing);
    }
    emitIf(ir, ir.CreateAnd(isRow, ir.CreateIsNull(member)), [&] {
      scope.bindAccumulators(totals);
      scope.storeResults();
    });
  }

  void emitScan(const Scope &row) const {
    Registers totals = identities(row);
    forEachInner(row, ir.getInt64(0), innerTrips(), 1, totals, [&](Scope &point) {
      accumulate(point, totals);
      point.bindAccumulators(totals);
      point.storeResults();
    });
  }

  void emitScatter(const Scope &row, Register member) const {
    const Store &store = stage.stores[0];
    Registers none;
    forEachInner(row, ir.getInt64(0), innerTrips(), 1, none, [&](Scope &point) {
      Register owner = member;
      for (Index::Term term : store.index.terms())
        if (const Atom &atom = stage.atoms[term.atom]; atom.kind == Atom::Data) {
          Register target = ir.CreateBinaryIntrinsic(llvm::Intrinsic::smax, point.value(atom.source), ir.getInt64(0));
          owner = ir.CreateAnd(emitMin(ir, target, ir.getInt64(atom.range.high)), grid.members - 1);
        }
      emitIf(ir, ir.CreateICmpEQ(owner, member), [&] {
        Register update = point.value(store.value);
        if (stage.combine != Combine::Set)
          update = point.arithmetic.combine(stage.combine, stage.slots[store.slot].dtype,
                                            point.load(store.slot, store.index), update);
        point.store(store.slot, store.index, update);
      });
    });
  }

  /// Of several offenders, the one with the greatest bits is reported, whichever thread comes first.
  void emitCheck(Scope &point) const {
    emitIf(ir, ir.CreateNot(point.value(stage.condition)), [&] {
      auto raise = [&](Register address, Register value) {
        ir.CreateAtomicRMW(llvm::AtomicRMWInst::UMax, address, value, {}, llvm::AtomicOrdering::Monotonic);
      };
      int report = stage.slots.size() - 1;
      Register offender = ir.CreateBitCast(point.value(stage.offender), ir.getInt64Ty());
      raise(place.failureFlag, ir.getInt32(1));
      raise(point.address(report, 0), ir.getInt64(1));
      raise(point.address(report, 1), offender);
    });
  }

  /// An integer that orders as the key does, with NaN greatest and both zeros equal.
  Register orderedBits(Register key) const {
    if (key->getType()->isDoubleTy()) {
      Register bits = ir.CreateAnd(ir.CreateBitCast(key, ir.getInt64Ty()), INT64_MAX);
      bits = ir.CreateSelect(ir.CreateFCmpOLT(key, llvm::ConstantFP::get(key->getType(), 0)), ir.CreateNeg(bits), bits);
      key = ir.CreateSelect(ir.CreateFCmpUNO(key, key), ir.getInt64(INT64_MAX), bits);
    }
    return stage.descending ? ir.CreateNot(key) : key;
  }

  /// Each element finds by bisection how many of the neighbouring run go before it. Ties go to the earlier run.
  void emitMerge(Scope &scope, Register position) const {
    const Store &store = stage.stores[0];
    int64_t length = stage.extent(stage.inner), run = grid.runLength;
    auto [row, own] = divide(position, length, grid.threads());
    bind(scope, stage.rows, row);
    auto at = [&](Register index) {
      Scope point = scope;
      bind(point, stage.inner, index);
      return point;
    };
    auto elementAt = [&](Register index) {
      return run > 1 ? at(index).load(stage.slots.size() - 1, store.index) : index;
    };
    auto keyOf = [&](Register element) { return orderedBits(at(element).value(store.value)); };

    Register element = elementAt(own), key = keyOf(element), isLater = ir.CreateIsNotNull(ir.CreateAnd(own, run));
    Register other = ir.CreateXor(ir.CreateAnd(own, -run), run);
    Register end = emitMin(ir, ir.CreateAdd(other, ir.getInt64(run)), ir.getInt64(length));
    Registers passed{other};
    emitFor(ir, ir.getInt64(0), ir.getInt64(llvm::Log2_64(run) + 1), 1, passed, [&](Register round) {
      Register next = ir.CreateAdd(passed[0], ir.CreateLShr(ir.getInt64(run), round));
      Register probe = keyOf(elementAt(ir.CreateSub(emitMin(ir, next, end), ir.getInt64(1))));
      Register goesBefore = ir.CreateSelect(isLater, ir.CreateICmpSLE(probe, key), ir.CreateICmpSLT(probe, key));
      passed[0] = ir.CreateSelect(ir.CreateAnd(ir.CreateICmpSLE(next, end), goesBefore), next, passed[0]);
    });
    at(ir.CreateAdd(ir.CreateAnd(own, ~run), ir.CreateSub(passed[0], other))).store(store.slot, store.index, element);
  }

  IRBuilder &ir;
  const Grid &grid;
  const Stage &stage;
  Place place;
};

/// For each parameter after the flag, whether the kernel leaves its buffer alone. Such loads can take the read-only
/// path.
SmallVector<bool> readOnlyParameters(ArrayRef<const Job *> jobs) {
  llvm::SmallDenseSet<int> written;
  for (const Job *job : jobs)
    for (const Access &access : job->accesses)
      if (access.isWritten)
        written.insert(access.buffer);
  SmallVector<bool> flags;
  for (const Job *job : jobs)
    for (const Access &access : job->accesses)
      if (access.buffer >= 0)
        flags.push_back(!written.contains(access.buffer));
  return flags;
}

llvm::Function &declareKernel(llvm::Module &module, StringRef name, ArrayRef<bool> readOnly) {
  IRBuilder ir(module.getContext());
  auto *type =
      llvm::FunctionType::get(ir.getVoidTy(), SmallVector<llvm::Type *>(1 + readOnly.size(), ir.getPtrTy()), false);
  llvm::Function &kernel = *llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, module);
  for (auto [parameter, isReadOnly] : llvm::zip(llvm::drop_begin(kernel.args()), readOnly))
    if (isReadOnly) {
      parameter.addAttr(llvm::Attribute::NoAlias);
      parameter.addAttr(llvm::Attribute::ReadOnly);
    }
  kernel.setDoesNotThrow();
  kernel.setConvergent();
  // One block a multiprocessor is the least that `ptxas` must allow for, so it never spills to fit more.
  for (auto [key, value] : {std::pair<StringRef, int>("kernel", 1), {"maxntidx", BlockThreads}, {"minctasm", 1}})
    module.getOrInsertNamedMetadata("nvvm.annotations")
        ->addOperand(llvm::MDNode::get(ir.getContext(),
                                       {llvm::ValueAsMetadata::get(&kernel), llvm::MDString::get(ir.getContext(), key),
                                        llvm::ValueAsMetadata::get(ir.getInt32(value))}));
  return kernel;
}

/// A grid has lanes only where its vectors are aligned, which `Scope` cannot know.
void alignVectors(llvm::Function &kernel) {
  auto align = [](auto *access, llvm::Type *type) {
    if (type->isVectorTy())
      access->setAlignment(llvm::Align(type->getPrimitiveSizeInBits() / 8));
  };
  for (llvm::Instruction &instruction : llvm::instructions(kernel))
    if (auto *load = llvm::dyn_cast<llvm::LoadInst>(&instruction))
      align(load, load->getType());
    else if (auto *store = llvm::dyn_cast<llvm::StoreInst>(&instruction))
      align(store, store->getValueOperand()->getType());
}

} // namespace

void emitKernel(llvm::Module &module, StringRef name, ArrayRef<const Job *> jobs) {
  llvm::Function &kernel = declareKernel(module, name, readOnlyParameters(jobs));
  IRBuilder ir(llvm::BasicBlock::Create(module.getContext(), "", &kernel));
  auto read = [&](llvm::Intrinsic::ID special) {
    return ir.CreateZExt(ir.CreateIntrinsic(special, {}, {}), ir.getInt64Ty());
  };
  Register block = read(llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x),
           thread = read(llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x);
  SmallVector<Register> tables;
  for (const Job *job : jobs)
    tables.push_back(ir.CreateAlloca(llvm::ArrayType::get(ir.getPtrTy(), job->accesses.size())));

  Target target;
  llvm::Argument *failureFlag = kernel.arg_begin(), *next = failureFlag + 1;
  int64_t firstBlock = 0;
  for (size_t number = 0; number < jobs.size(); ++number) {
    const Grid &grid = *jobs[number]->grid();
    auto *own = llvm::BasicBlock::Create(module.getContext(), "", &kernel);
    auto *later = llvm::BasicBlock::Create(module.getContext(), "", &kernel);
    ir.CreateCondBr(ir.CreateICmpULT(block, ir.getInt64(firstBlock + grid.blocks())), own, later);
    ir.SetInsertPoint(own);
    for (auto [slot, access] : llvm::enumerate(jobs[number]->accesses))
      if (access.buffer >= 0)
        ir.CreateStore(next++, ir.CreateConstGEP1_64(ir.getPtrTy(), tables[number], slot));
    emitIf(ir, grid.isGuarded ? ir.CreateIsNull(ir.CreateLoad(ir.getInt32Ty(), failureFlag)) : ir.getTrue(), [&] {
      GridEmitter(ir, grid, {ir.CreateSub(block, ir.getInt64(firstBlock)), thread, failureFlag})
          .emit(Scope(ir, target, grid.stage, tables[number]));
    });
    // A load that is masked off reads the table instead, which would keep that in local memory.
    tables[number]->replaceUsesWithIf(failureFlag,
                                      [](llvm::Use &use) { return llvm::isa<llvm::SelectInst>(use.getUser()); });
    ir.CreateRetVoid();
    ir.SetInsertPoint(later);
    firstBlock += grid.blocks();
  }
  ir.CreateRetVoid();
  alignVectors(kernel);
}

std::string describeKernel(ArrayRef<const Job *> jobs) {
  std::string text;
  llvm::raw_string_ostream out(text);
  for (const Job *job : jobs) {
    const Grid &grid = *job->grid();
    out << grid.stage
        << gradus::format("{0} {1} {2} {3} {4} {5}\n", grid.lanes, grid.members, grid.membersAreAdjacent, grid.part,
                          grid.runLength, grid.isGuarded);
  }
  llvm::interleaveComma(readOnlyParameters(jobs), out);
  return text;
}

} // namespace gradus::cuda
