#include "interpreter/cpu/Packing.h"

#include "interpreter/codegen/Transpose.h"

namespace gradus {
namespace {

class Packer {
public:
  Packer(const Scope &scope, const Blocking &blocking, const FactorBlock &block)
      : ir(scope.ir), stage(scope.stage), blocking(blocking), block(block), factor(stage.accumulators[0].factor),
        paired(stage.tile->paired), vectorBytes(blocking.rowBytes / stage.tile->vectors) {
    for (auto [level, variable] : llvm::enumerate(stage.inner))
      if (level >= block.level && blocking.source.index.factorOf(variable) == 1 && blocking.isTransposed &&
          stage.extent(variable) >= 4)
        contiguousLevel = level;
  }

  /// `pairStart` is the paired variable's value, which stays unbound since each element needs two.
  void emitLevel(const Scope &scope, size_t level, Register to, Register pairStart) {
    if (level == stage.inner.size())
      return contiguousLevel ? emitTransposed(scope, to, pairStart) : emitRow(scope, to, pairStart);
    if (level == contiguousLevel)
      return emitLevel(scope, level + 1, to, pairStart);
    int variable = stage.inner[level];
    emitFor(ir, ir.getInt64(0), paddedCountAt(level), unitOf(variable), [&](Register step) {
      Scope inside = scope;
      if (variable != paired)
        inside.bind(variable, valueAt(level, step));
      emitLevel(inside, level + 1, placeAt(level, to, step), variable == paired ? valueAt(level, step) : pairStart);
    });
  }

private:
  int64_t unitOf(int variable) const { return variable == paired ? 2 : 1; }
  Register countAt(size_t level) const {
    return level == block.level ? block.depth : ir.getInt64(stage.extent(stage.inner[level]));
  }
  bool isPadded(int variable) const { return variable == paired && stage.extent(paired) % stage.tile->pairedMultiple; }
  Register paddedCountAt(size_t level) const {
    if (!isPadded(stage.inner[level]))
      return countAt(level);
    Register multiple = ir.getInt64(stage.tile->pairedMultiple);
    Register above = ir.CreateAdd(countAt(level), ir.getInt64(stage.tile->pairedMultiple - 1));
    return ir.CreateMul(ir.CreateUDiv(above, multiple), multiple);
  }
  Register valueAt(size_t level, Register step) const {
    return level == block.level ? ir.CreateAdd(block.start, step) : step;
  }
  Register placeAt(size_t level, Register base, Register step) const {
    return ir.CreatePtrAdd(base,
                           ir.CreateMul(step, ir.getInt64(blocking.packedStrides[level] / unitOf(stage.inner[level]))));
  }
  llvm::Type *lanesOf(llvm::Type *element) const { return llvm::FixedVectorType::get(element, stage.lanes); }

  /// The operand at a scope that has its lanes, with two neighbours along the paired variable in each lane if
  /// `pairStart`.
  Register element(const Scope &scope, Register pairStart) const {
    if (!pairStart)
      return Scope(scope).value(factor);
    Registers halves;
    for (int64_t half : {0, 1}) {
      Scope one = scope;
      Register position = ir.CreateAdd(pairStart, ir.getInt64(half)), last = ir.getInt64(stage.extent(paired) - 1);
      one.bind(paired, isPadded(paired) ? emitMin(ir, position, last) : position);
      Register value = one.value(factor), zero = llvm::Constant::getNullValue(value->getType());
      halves.push_back(isPadded(paired) ? ir.CreateSelect(ir.CreateICmpSLE(position, last), value, zero) : value);
    }
    return emitPair(ir, halves[0], halves[1]);
  }

  /// The columns left from `offset` on, or a whole vector's if every vector is whole.
  Register widthFrom(Register offset) const {
    Register lanes = ir.getInt64(stage.lanes);
    return stage.extent(stage.vector) % stage.lanes ? emitMin(ir, ir.CreateSub(block.width, offset), lanes) : lanes;
  }

  Register columnPlace(Register row, Register offset) const {
    return ir.CreatePtrAdd(row, ir.CreateMul(offset, ir.getInt64(vectorBytes / stage.lanes)));
  }

  void emitRow(const Scope &scope, Register to, Register pairStart) {
    auto emitVector = [&](Register offset) {
      Scope lanes = scope;
      lanes.bindLanes(stage.vector, ir.CreateAdd(block.column, offset), stage.lanes, widthFrom(offset));
      ir.CreateStore(element(lanes, pairStart), columnPlace(to, offset));
    };
    std::optional<int64_t> width = knownValue(block.width);
    if (!width)
      return emitFor(ir, ir.getInt64(0), block.width, stage.lanes, emitVector);
    for (int64_t offset = 0; offset < *width; offset += stage.lanes)
      emitVector(ir.getInt64(offset));
  }

  void emitTransposed(const Scope &scope, Register to, Register pairStart) {
    size_t level = *contiguousLevel;
    int variable = stage.inner[level];
    int64_t unit = unitOf(variable), run = stage.lanes * unit, extent = stage.extent(variable);
    auto emitSquare = [&](Register offset, Register step) {
      bool isCut = level == block.level && blocking.cuts > 1 && blocking.depth % run;
      Register count = !isCut && (extent % run == 0 || extent < run)
                           ? ir.getInt64(std::min(extent, run))
                           : emitMin(ir, ir.CreateSub(countAt(level), step), ir.getInt64(run));
      // The lanes past `count` are zeros.
      Register padded =
          isPadded(variable) ? emitMin(ir, ir.CreateSub(paddedCountAt(level), step), ir.getInt64(run)) : count;
      auto produce = [&](Register column) {
        Scope lanes = scope;
        lanes.bind(stage.vector, ir.CreateAdd(ir.CreateAdd(block.column, offset), column));
        lanes.bindLanes(variable, valueAt(level, step), run, count);
        Register values = element(lanes, pairStart);
        return unit == 1
                   ? values
                   : ir.CreateBitCast(lanes.arithmetic.toMemory(values, DType::BFloat16), lanesOf(ir.getInt32Ty()));
      };
      emitTranspose(ir, stage.lanes, widthFrom(offset), produce, ir.CreateUDiv(padded, ir.getInt64(unit)),
                    [&](Register row, Register values) {
                      Register place = placeAt(level, to, ir.CreateAdd(step, ir.CreateMul(row, ir.getInt64(unit))));
                      ir.CreateStore(values, columnPlace(place, offset));
                    });
    };
    emitFor(ir, ir.getInt64(0), block.width, stage.lanes, [&](Register offset) {
      emitFor(ir, ir.getInt64(0), paddedCountAt(level), run, [&](Register step) { emitSquare(offset, step); });
    });
  }

  IRBuilder &ir;
  const Stage &stage;
  const Blocking &blocking;
  const FactorBlock &block;
  int factor, paired;
  int64_t vectorBytes;
  /// The inner variable to load along and transpose, where the columns are not contiguous.
  std::optional<size_t> contiguousLevel;
};

} // namespace

Register emitPair(IRBuilder &ir, Register first, Register second) {
  llvm::Type *words = first->getType()->getWithNewType(ir.getInt32Ty());
  return ir.CreateOr(ir.CreateLShr(ir.CreateBitCast(first, words), 16), ir.CreateBitCast(second, words));
}

void emitPacking(const Scope &scope, const Blocking &blocking, const FactorBlock &block, Register packed) {
  auto emit = [&](const FactorBlock &part) {
    Packer(scope, blocking, part).emitLevel(part.enclosing(scope), part.level, packed, nullptr);
  };
  if (knownValue(block.width) || blocking.isTransposed)
    return emit(block);
  // Only the last panel needs a loop and masks.
  FactorBlock whole = block;
  whole.width = scope.ir.getInt64(scope.stage.tileWidth());
  emitIf(scope.ir, scope.ir.CreateICmpEQ(block.width, whole.width), [&] { emit(whole); }, [&] { emit(block); });
}

} // namespace gradus
