#include "interpreter/codegen/Scope.h"

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PatternMatch.h"

#include <numeric>

namespace gradus {

Scope::Scope(IRBuilder &ir, const Target &target, const Stage &stage, Register slots)
    : ir(ir), stage(stage), arithmetic(ir, target), atoms(stage.atoms.size()), exprs(stage.exprs.size()),
      hasMaskRegisters(target.hasMaskRegisters()) {
  for (size_t slot = 0; slot < stage.slots.size(); ++slot)
    pointers.push_back(ir.CreateLoad(ir.getPtrTy(), ir.CreateConstGEP1_64(ir.getPtrTy(), slots, slot)));
}

void Scope::bind(int variable, Register value) {
  atoms[variable] = value;
  bound |= only(variable);
}

void Scope::bindDigits(ArrayRef<int> variables, Register position) {
  for (int variable : llvm::reverse(variables)) {
    Register extent = ir.getInt64(stage.extent(variable));
    bind(variable, variable == variables.front() ? position : ir.CreateURem(position, extent));
    position = ir.CreateUDiv(position, extent);
  }
}

void Scope::bindLanes(int variable, Register first, unsigned laneCount, Register count) {
  bind(variable, first);
  laneVariable = variable;
  lanes = laneCount;
  active = nullptr;
  knownLanes = count && !hasMaskRegisters ? knownValue(count).value_or(0) : 0;
  if (count && knownValue(count).value_or(0) < lanes) {
    Register limit = ir.CreateTrunc(emitMin(ir, count, ir.getInt64(lanes)), ir.getInt32Ty());
    active = ir.CreateICmpSLT(ir.CreateStepVector(llvm::FixedVectorType::get(ir.getInt32Ty(), lanes)), spread(limit));
  }
}

void Scope::bindAccumulators(ArrayRef<Register> values) {
  accumulators.assign(values.begin(), values.end());
  bound |= Accumulated;
}

void Scope::hoist(ArrayRef<int> roots) {
  for (auto [expr, isNeeded] : llvm::enumerate(stage.cone(roots)))
    if (isNeeded && !(stage.exprs[expr].variables & ~bound))
      compute(expr);
}

Register Scope::spread(Register value) const {
  return laneVariable < 0 || value->getType()->isVectorTy() ? value : ir.CreateVectorSplat(lanes, value);
}

/// What a load that is masked off reads, as wide as any vector.
Register Scope::zeros() const {
  llvm::Module &module = *ir.GetInsertBlock()->getModule();
  auto *type = llvm::ArrayType::get(ir.getInt64Ty(), 64);
  return module.getOrInsertGlobal("zeros", type, [&] {
    auto *global = new llvm::GlobalVariable(module, type, true, llvm::GlobalValue::PrivateLinkage,
                                            llvm::Constant::getNullValue(type), "zeros");
    global->setAlignment(llvm::Align(CacheLine));
    return global;
  });
}

Register Scope::withActive(Register mask) const {
  return mask && active ? ir.CreateAnd(spread(mask), active) : mask ? spread(mask) : active;
}

llvm::Type *Scope::narrowestLaneType(const Index &index) const {
  // Half the range leaves room for the lanes past the end.
  constexpr int64_t Limit = 1 << 30;
  auto fits = [&](auto &self, const Index &part) -> bool {
    Interval range = stage.rangeOf(part);
    return range.low > -Limit && range.high < Limit &&
           llvm::all_of(
               part.terms(),
               [&](Index::Term term) {
                 return stage.atoms[term.atom].divisor < Limit && self(self, stage.atoms[term.atom].dividend);
               });
  };
  return llvm::FixedVectorType::get(ir.getIntNTy(fits(fits, index) ? 32 : 64), lanes);
}

Register Scope::atomValue(int number, llvm::Type *laneType) {
  const Atom &atom = stage.atoms[number];
  if (atoms[number] && !laneType)
    return atoms[number];
  Register value = nullptr;
  if (atom.kind == Atom::Variable) {
    value =
        ir.CreateAdd(spread(ir.CreateTrunc(atoms[number], laneType->getScalarType())), ir.CreateStepVector(laneType));
  } else if (atom.kind == Atom::Quotient) {
    value = indexValue(atom.dividend, laneType);
    value = ir.CreateUDiv(value, llvm::ConstantInt::get(value->getType(), atom.divisor));
  } else {
    value = compute(atom.source);
    value = ir.CreateBinaryIntrinsic(llvm::Intrinsic::smax, value,
                                     llvm::ConstantInt::get(value->getType(), atom.range.low));
    value = ir.CreateBinaryIntrinsic(llvm::Intrinsic::smin, value,
                                     llvm::ConstantInt::get(value->getType(), atom.range.high));
    value = laneType ? ir.CreateTrunc(value, laneType) : value;
  }
  if (!laneType)
    atoms[number] = value;
  return value;
}

/// An index as the sum of a register, which may be null, and a constant.
static std::pair<Register, int64_t> splitConstant(Register index) {
  using namespace llvm::PatternMatch;
  Register rest = nullptr;
  llvm::ConstantInt *constant = nullptr;
  if (match(index, m_ConstantInt(constant)))
    return {nullptr, constant->getSExtValue()};
  if (match(index, m_Add(m_Value(rest), m_ConstantInt(constant))))
    return {rest, constant->getSExtValue()};
  return {index, 0};
}

/// Narrower than the stage's, where atoms are constants here.
Interval Scope::rangeOf(Index index) {
  for (Index::Term term : SmallVector<Index::Term, 4>(index.terms()))
    if (std::optional<int64_t> known =
            varies(stage.atoms[term.atom].variables) ? std::nullopt : knownValue(atomValue(term.atom, nullptr))) {
      index.drop(term.atom);
      index.constant += *known * term.factor;
    }
  return stage.rangeOf(index);
}

Register Scope::indexValue(const Index &index, llvm::Type *laneType) {
  auto accumulate = [&](Register &sum, Register term, int64_t factor) {
    if (factor != 1)
      term = ir.CreateMul(term, llvm::ConstantInt::getSigned(term->getType(), factor));
    sum = sum ? ir.CreateAdd(sum, term) : term;
  };
  Register uniform = nullptr, varying = nullptr;
  // Constants come last, so that the code generator sees which unrolled copies share an address, or all of it but that.
  int64_t constant = index.constant;
  for (auto [atom, factor] : index.terms()) {
    if (laneType && varies(stage.atoms[atom].variables)) {
      accumulate(varying, atomValue(atom, laneType), factor);
      continue;
    }
    auto [rest, known] = splitConstant(atomValue(atom, nullptr));
    constant += known * factor;
    if (rest)
      accumulate(uniform, rest, factor);
  }
  if (!uniform || constant)
    accumulate(uniform, ir.getInt64(constant), 1);
  if (!laneType)
    return uniform;
  accumulate(varying, spread(ir.CreateTrunc(uniform, laneType->getScalarType())), 1);
  return varying;
}

Register Scope::address(int slot, const Index &index) {
  return ir.CreateGEP(arithmetic.memoryType(stage.slots[slot].dtype), pointers[slot], indexValue(index));
}

/// The mask over `stride` times the lanes that has each lane's bit at its element, and nothing between.
Register Scope::strideMask(Register mask, int64_t stride) const {
  mask = mask ? mask : spread(ir.getTrue());
  SmallVector<int> positions(lanes * stride, lanes);
  for (unsigned lane = 0; lane < lanes; ++lane)
    positions[lane * stride] = lane;
  return ir.CreateShuffleVector(mask, llvm::Constant::getNullValue(mask->getType()), positions);
}

Register Scope::load(int slot, const Index &index, Register mask) {
  DType dtype = stage.slots[slot].dtype;
  llvm::Type *element = arithmetic.memoryType(dtype);
  llvm::Align alignment(byteSize(dtype));
  std::optional<int64_t> stride = laneVariable < 0 ? 0 : stage.strideOf(index, laneVariable);
  auto loadRun = [&](Register first, int64_t count, Register lanesToLoad) -> Register {
    if (!lanesToLoad)
      return ir.CreateAlignedLoad(llvm::FixedVectorType::get(element, count), first, alignment);
    // LLVM may load all of an AVX2 register whose mask it finds to be constant. So a computed mask gets a term that is
    // false only at run time, and the registers past a known tail are left out.
    if (!hasMaskRegisters && !llvm::isa<llvm::Constant>(lanesToLoad))
      lanesToLoad = ir.CreateOr(lanesToLoad, ir.CreateVectorSplat(count, ir.CreateIsNull(pointers[slot])));
    int64_t width = knownLanes > 0 ? std::gcd<int64_t>(count, 32 / byteSize(dtype)) : count;
    int64_t used = knownLanes > 0 ? (knownLanes - 1) * std::abs(*stride) + 1 : count;
    llvm::Constant *nothing = llvm::Constant::getNullValue(llvm::FixedVectorType::get(element, width));
    Registers parts;
    for (int64_t done = 0; done < count; done += width)
      if ((*stride < 0 ? count - done - width : done) >= used)
        parts.push_back(nothing);
      else
        parts.push_back(ir.CreateMaskedLoad(
            nothing->getType(), ir.CreateConstGEP1_64(element, first, done), alignment,
            ir.CreateShuffleVector(lanesToLoad, llvm::createSequentialMask(done, width, 0)), nothing));
    return parts.size() == 1 ? parts[0] : llvm::concatenateVectors(ir, parts);
  };

  Register loaded = nullptr;
  if (stride == 0 && !(mask && mask->getType()->isVectorTy())) {
    Register from = address(slot, index);
    loaded = ir.CreateAlignedLoad(element, mask ? ir.CreateSelect(mask, from, zeros()) : from, alignment);
    return arithmetic.fromMemory(loaded, dtype);
  }
  if (stride == 1 && mask && !mask->getType()->isVectorTy()) {
    Register from = address(slot, index);
    return arithmetic.fromMemory(loadRun(ir.CreateSelect(mask, from, zeros()), lanes, active), dtype);
  }
  mask = withActive(mask);
  if (stride == 1) {
    loaded = loadRun(address(slot, index), lanes, mask);
  } else if (stride == -1) {
    Register last = address(slot, index - (lanes - 1));
    loaded = ir.CreateVectorReverse(loadRun(last, lanes, mask ? ir.CreateVectorReverse(mask) : nullptr));
  } else if (stride > 1 && stride <= MaxShuffledStride) {
    Register first = address(slot, index);
    loaded = ir.CreateShuffleVector(loadRun(first, lanes * *stride, strideMask(mask, *stride)),
                                    llvm::createStrideMask(0, *stride, lanes));
  } else {
    // Lanes that are off read elsewhere, which spares a branch for each where there is no instruction.
    Register places = ir.CreateGEP(element, pointers[slot], indexValue(index, narrowestLaneType(index)));
    loaded = ir.CreateMaskedGather(llvm::FixedVectorType::get(element, lanes),
                                   mask ? ir.CreateSelect(mask, places, spread(zeros())) : places, alignment);
  }
  return arithmetic.fromMemory(loaded, dtype);
}

/// Whole lines need not be read first. Only they can go past the caches, and a caller's memory may start anywhere.
static void storePastCaches(IRBuilder &ir, Register lines, Register place, llvm::Align alignment) {
  Register isAligned = ir.CreateIsNull(ir.CreateAnd(ir.CreatePtrToInt(place, ir.getInt64Ty()), CacheLine - 1));
  auto storeLines = [&] {
    ir.CreateAlignedStore(lines, place, llvm::Align(CacheLine))
        ->setMetadata(llvm::LLVMContext::MD_nontemporal,
                      llvm::MDNode::get(ir.getContext(), llvm::ConstantAsMetadata::get(ir.getInt32(1))));
  };
  emitIf(ir, isAligned, storeLines, [&] { ir.CreateAlignedStore(lines, place, alignment); });
}

/// Stores consecutive elements, of which each lane has `share`.
void Scope::storeRun(int slot, const Index &index, Register stored, int64_t share) {
  llvm::Align alignment(byteSize(stage.slots[slot].dtype));
  if (!active) {
    ir.CreateAlignedStore(stored, address(slot, index), alignment);
  } else if (int64_t count = knownLanes * share) {
    for (int64_t done = 0, piece = 0; done < count; done += piece) {
      piece = llvm::bit_floor<uint64_t>(count - done);
      Register part = ir.CreateShuffleVector(stored, llvm::createSequentialMask(done, piece, 0));
      ir.CreateAlignedStore(part, address(slot, index + done), alignment);
    }
  } else {
    Register mask = share == 1 ? active : ir.CreateShuffleVector(active, llvm::createReplicatedMask(share, lanes));
    ir.CreateMaskedStore(stored, address(slot, index), alignment, mask);
  }
}

void Scope::storeInterleaved(int slot, const Index &index, ArrayRef<Register> values) {
  Registers parts;
  for (Register value : values)
    parts.push_back(arithmetic.toMemory(value, stage.slots[slot].dtype));
  Register stored =
      ir.CreateShuffleVector(llvm::concatenateVectors(ir, parts), llvm::createInterleaveMask(lanes, parts.size()));
  storeRun(slot, index, stored, parts.size());
}

void Scope::store(int slot, const Index &index, Register value) {
  DType dtype = stage.slots[slot].dtype;
  llvm::Align alignment(byteSize(dtype));
  Register stored = arithmetic.toMemory(spread(value), dtype);
  std::optional<int64_t> stride = laneVariable < 0 ? 1 : stage.strideOf(index, laneVariable);
  if (stride == 1 && !active && stage.slots[slot].isStreamedBy(lanes)) {
    storePastCaches(ir, stored, address(slot, index), alignment);
  } else if (stride == 1) {
    storeRun(slot, index, stored, 1);
  } else if (stride > 1 && stride <= MaxShuffledStride) {
    stored = ir.CreateShuffleVector(stored, llvm::createReplicatedMask(*stride, lanes));
    Register first = address(slot, index);
    ir.CreateMaskedStore(stored, first, alignment, strideMask(active, *stride));
  } else {
    Register places =
        ir.CreateGEP(arithmetic.memoryType(dtype), pointers[slot], indexValue(index, narrowestLaneType(index)));
    ir.CreateMaskedScatter(stored, places, alignment, active);
  }
}

void Scope::storeResults() {
  for (const Store &result : stage.stores)
    compute(result.value);
  for (const Store &result : stage.stores)
    store(result.slot, result.index, value(result.value));
}

Register Scope::emit(const Expr &expr) {
  bool isVector = varies(expr.variables);
  switch (expr.kind) {
  case Expr::Constant: return arithmetic.constant(expr.value, expr.dtype);
  case Expr::Accumulator: return accumulators[expr.source];
  case Expr::Load: {
    Register mask = expr.operands.empty() ? nullptr : compute(expr.operands[0]);
    if (mask && llvm::PatternMatch::match(mask, llvm::PatternMatch::m_Zero()))
      return isVector ? spread(arithmetic.constant(0, expr.dtype)) : arithmetic.constant(0, expr.dtype);
    bool alwaysHolds = mask && llvm::PatternMatch::match(mask, llvm::PatternMatch::m_AllOnes());
    Register loaded = load(expr.source, expr.index, alwaysHolds ? nullptr : mask);
    return isVector ? spread(loaded) : loaded;
  }
  case Expr::Position: {
    Register position = indexValue(expr.index, isVector ? narrowestLaneType(expr.index) : nullptr);
    return ir.CreateSExt(position, position->getType()->getWithNewBitWidth(64));
  }
  case Expr::Inside: {
    Interval range = rangeOf(expr.index);
    if (bool holds = range.low >= 0 && range.high < expr.limit; holds || range.high < 0 || range.low >= expr.limit)
      return isVector ? spread(ir.getInt1(holds)) : ir.getInt1(holds);
    Register position = indexValue(expr.index, isVector ? narrowestLaneType(expr.index) : nullptr);
    int64_t limit = std::clamp<int64_t>(stage.rangeOf(expr.index).high + 1, 0, expr.limit);
    return ir.CreateICmpULT(position, llvm::ConstantInt::get(position->getType(), limit));
  }
  case Expr::Apply: break;
  }
  Registers operands;
  for (int operand : expr.operands)
    operands.push_back(isVector ? value(operand) : compute(operand));
  DType dtype = stage.exprs[expr.operands.back()].dtype;
  if (expr.primitive == Primitive::And && expr.dtype == DType::Bool)
    for (auto [own, other] : {std::pair(operands[0], operands[1]), std::pair(operands[1], operands[0])})
      if (auto *known = llvm::dyn_cast<llvm::Constant>(own); known && (known->isNullValue() || known->isAllOnesValue()))
        return known->isNullValue() ? own : other;
  if (expr.primitive == Primitive::Convert)
    return arithmetic.convert(operands[0], dtype, expr.dtype);
  return arithmetic.apply(expr.primitive, dtype, operands);
}

Register Scope::compute(int expr) {
  if (!exprs[expr])
    exprs[expr] = emit(stage.exprs[expr]);
  return exprs[expr];
}

} // namespace gradus
