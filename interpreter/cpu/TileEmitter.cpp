#include "interpreter/cpu/TileEmitter.h"

#include "interpreter/codegen/Math.h"
#include "interpreter/cpu/MatrixUnit.h"
#include "interpreter/cpu/Packing.h"

#include "llvm/IR/Module.h"

namespace gradus {
namespace {

/// One loop over the terms, with its strides in bytes.
struct Level {
  int64_t trips;
  int64_t termStride;
  int64_t factorStride;
  /// The terms after the last whole step of pairs.
  int64_t tail = 0;
};

/// Adds one step's products; `tail` is 0 for a whole step.
using Step = function_ref<void(Register term, Register factor, int64_t tail)>;

class TileEmitter {
public:
  TileEmitter(IRBuilder &ir, const Stage &stage, const Blocking &blocking, const Machine &machine,
              PrefetchQueue::Pace pace, Register queue, int64_t height, int64_t width)
      : ir(ir), stage(stage), blocking(blocking), machine(machine), pace(pace), queue(queue),
        arithmetic(ir, machine.target), height(height), width(width), vectors(llvm::divideCeil(width, stage.lanes)),
        isPaired(stage.tile->paired >= 0),
        vectorType(llvm::FixedVectorType::get(arithmetic.registerType(stage.accumulators[0].dtype), stage.lanes)) {
    findLevels();
  }

  void emit(Register term, Register factor, Register sums, Register depth, Register addsToSums) {
    Register trips = blocking.cuts > 1
                         ? ir.CreateUDiv(ir.CreateMul(depth, ir.getInt64(levels[0].trips)), ir.getInt64(blocking.depth))
                         : ir.getInt64(levels[0].trips);
    // Of a single loop's blocks, only the last ends between two steps.
    if (blocking.cuts > 1 && levels[0].tail)
      tailTrips = ir.CreateZExt(ir.CreateICmpNE(depth, ir.getInt64(blocking.depth)), ir.getInt64Ty());
    addsToSums = blocking.hasSeveralBlocks ? addsToSums : ir.getFalse();
    if (usesMatrixUnit())
      return emitOnMatrixUnit(trips, term, factor, sums, addsToSums);
    emitSums(trips, term, factor);
    auto forEachSum = [&](function_ref<void(Register total, Register place)> visit) {
      for (auto [number, total] : llvm::enumerate(totals))
        visit(total,
              advance(sums, number / vectors * blocking.rowBytes + number % vectors * machine.target.vectorBytes));
    };
    auto add = [&](Register total, Register place) {
      ir.CreateStore(ir.CreateFAdd(ir.CreateLoad(vectorType, place), total), place);
    };
    emitIf(
        ir, addsToSums, [&] { forEachSum(add); },
        [&] { forEachSum([&](Register total, Register place) { ir.CreateStore(total, place); }); });
  }

  /// All terms, for a product that is one block.
  Registers emitWhole(Register term, Register factor) {
    emitSums(ir.getInt64(levels[0].trips), term, factor);
    return totals;
  }

private:
  void emitSums(Register trips, Register term, Register factor) {
    totals.assign(height * vectors, llvm::Constant::getNullValue(vectorType));
    emitLevel(0, trips, term, factor, ir.getInt64(0),
              [&](Register terms, Register factors, int64_t tail) { emitStep(terms, factors, /*isOdd=*/tail > 0); });
  }

  int64_t factorBytesAlong(int variable) const {
    return blocking.source.index.factorOf(variable) * byteSize(blocking.source.dtype);
  }

  void findLevels() {
    for (auto [number, variable] : llvm::drop_begin(llvm::enumerate(stage.inner), blocking.level)) {
      int64_t pairs = variable == stage.tile->paired && usesMatrixUnit() ? stage.tile->matrixPairs : 1;
      int64_t unit = variable == stage.tile->paired ? 2 * pairs : 1;
      Level level{(number == blocking.level ? blocking.depth : stage.extent(variable)) / unit,
                  blocking.term.index.factorOf(variable) * byteSize(blocking.term.dtype) * unit,
                  stage.tile->isPacked ? blocking.packedStrides[number] * pairs : factorBytesAlong(variable) * unit,
                  stage.extent(variable) % unit};
      if (!levels.empty() && !level.tail && levels.back().termStride == level.trips * level.termStride &&
          levels.back().factorStride == level.trips * level.factorStride)
        level.trips *= levels.pop_back_val().trips;
      levels.push_back(level);
    }
  }

  Register advance(Register pointer, int64_t bytes) {
    return bytes ? ir.CreatePtrAdd(pointer, ir.getInt64(bytes)) : pointer;
  }

  /// How many trips of a level go into one turn of its loop: all of a short one, so that its branch goes.
  int64_t unrolling(size_t level) const {
    constexpr int64_t MaxProducts = 100;
    int64_t inside = height * vectors, trips = levels[level].trips;
    for (size_t deeper = level + 1; deeper < levels.size(); ++deeper)
      inside *= levels[deeper].trips;
    if (height != stage.tile->height || usesMatrixUnit() || (level == 0 && blocking.cuts > 1))
      return 1;
    // Unrolled taps that overlap the next row's would keep what they load in registers, which the sums have taken.
    bool overlapsRows = termRowBytes() > 0 && levels[level].termStride < height * termRowBytes() &&
                        levels[level].termStride % termRowBytes() == 0;
    if (overlapsRows && height * (vectors + 1) + vectors > machine.target.vectorRegisters)
      return 1;
    return trips * inside <= MaxProducts ? trips : trips % 2 == 0 && 2 * inside <= MaxProducts / 2 ? 2 : 1;
  }

  /// `position` counts the trips of the levels above as one number.
  void emitLevel(size_t number, Register trips, Register term, Register factor, Register position, Step step) {
    if (number == levels.size()) {
      pace.emitStep(ir, queue, position);
      return step(term, factor, 0);
    }
    const Level &level = levels[number];
    int64_t copies = unrolling(number);
    Register innerTrips = number + 1 < levels.size() ? ir.getInt64(levels[number + 1].trips) : nullptr;
    auto placesAt = [&](Register trip) {
      Register termHere = ir.CreatePtrAdd(term, ir.CreateMul(trip, ir.getInt64(level.termStride)));
      return std::pair(termHere, ir.CreatePtrAdd(factor, ir.CreateMul(trip, ir.getInt64(level.factorStride))));
    };
    emitFor(ir, ir.getInt64(0), trips, copies, totals, [&](Register trip) {
      auto [termHere, factorHere] = placesAt(trip);
      Register here = number ? ir.CreateAdd(ir.CreateMul(position, trips), trip) : trip;
      for (int64_t copy = 0; copy < copies; ++copy)
        emitLevel(number + 1, innerTrips, advance(termHere, copy * level.termStride),
                  advance(factorHere, copy * level.factorStride), ir.CreateAdd(here, ir.getInt64(copy)), step);
    });
    if (level.tail)
      emitFor(ir, ir.getInt64(0), tailTrips, 1, totals, [&](Register) {
        auto [termHere, factorHere] = placesAt(trips);
        step(termHere, factorHere, level.tail);
      });
  }

  /// The lanes from `count` on are 0.
  Register loadFirst(llvm::FixedVectorType *type, Register place, int64_t count) {
    SmallVector<llvm::Constant *> mask(type->getNumElements(), ir.getFalse());
    std::fill_n(mask.begin(), count, ir.getTrue());
    return ir.CreateMaskedLoad(type, place, llvm::Align(type->getScalarSizeInBits() / 8),
                               llvm::ConstantVector::get(mask), llvm::Constant::getNullValue(type));
  }

  /// The expression `expr`, which only converts a load, on the `count` elements at `place`.
  Register loadConverted(int expr, Register place, int64_t count) {
    const Expr &own = stage.exprs[expr];
    if (own.kind != Expr::Load)
      return arithmetic.convert(loadConverted(own.operands[0], place, count), stage.exprs[own.operands[0]].dtype,
                                own.dtype);
    auto *type = llvm::FixedVectorType::get(arithmetic.memoryType(own.dtype), stage.lanes);
    return arithmetic.fromMemory(count < stage.lanes
                                     ? loadFirst(type, place, count)
                                     : ir.CreateAlignedLoad(type, place, llvm::Align(byteSize(own.dtype))),
                                 own.dtype);
  }

  Register loadFactor(Register factor, int64_t vector, bool isOdd) {
    if (stage.tile->isPacked)
      return ir.CreateAlignedLoad(vectorType, advance(factor, vector * machine.target.vectorBytes),
                                  llvm::Align(byteSize(stage.accumulators[0].dtype)));
    auto loadRow = [&](int64_t offset) {
      Register place = advance(factor, offset + vector * stage.lanes * byteSize(blocking.source.dtype));
      return loadConverted(stage.accumulators[0].factor, place, width - vector * stage.lanes);
    };
    Register first = loadRow(0);
    if (!isPaired)
      return first;
    Register second = isOdd ? llvm::Constant::getNullValue(vectorType) : loadRow(factorBytesAlong(stage.tile->paired));
    return ir.CreateBitCast(emitPair(ir, first, second), vectorType);
  }

  int64_t termRowBytes() const {
    return blocking.term.index.factorOf(stage.rows.back()) * byteSize(blocking.term.dtype);
  }

  /// A last term with no partner is paired with 0.
  Register broadcastOddTerm(Register term, int64_t row) {
    Register bits = ir.CreateLoad(ir.getInt16Ty(), advance(term, row * termRowBytes()));
    return ir.CreateVectorSplat(stage.lanes, ir.CreateBitCast(ir.CreateZExt(bits, ir.getInt32Ty()), ir.getFloatTy()));
  }

  /// A copy of the rows' last `count` terms, followed by zeros up to a cache line each.
  Register padTerms(Register term, int64_t count) {
    auto *line = llvm::FixedVectorType::get(ir.getInt16Ty(), CacheLine / 2);
    Register copy = emitStackSlot(ir, llvm::ArrayType::get(line, height));
    emitFor(ir, ir.getInt64(0), ir.getInt64(height), 1, [&](Register row) {
      Register from = ir.CreatePtrAdd(term, ir.CreateMul(row, ir.getInt64(termRowBytes())));
      ir.CreateStore(loadFirst(line, from, count), ir.CreateGEP(line, copy, row));
    });
    return copy;
  }

  Register broadcastTerm(Register term, int64_t row) {
    DType dtype = isPaired ? DType::Float : blocking.term.dtype;
    Register place = advance(term, row * termRowBytes());
    Register element =
        ir.CreateAlignedLoad(arithmetic.memoryType(dtype), place, llvm::Align(byteSize(blocking.term.dtype)));
    return ir.CreateVectorSplat(stage.lanes, arithmetic.fromMemory(element, dtype));
  }

  bool usesMatrixUnit() const { return stage.tile->matrixPairs && height >= MatrixRows; }

  /// Up to two by two matrices at a time, which is all that the registers hold.
  void emitOnMatrixUnit(Register trips, Register term, Register factor, Register sums, Register addsToSums) {
    MatrixUnit unit(ir, machine, stage.tile->matrixPairs);
    for (int64_t first = 0; first < vectors; first += 2) {
      int across = std::min<int64_t>(2, vectors - first), down = height / MatrixRows;
      auto forEachSums = [&](function_ref<void(int tile, Register place)> visit) {
        for (int tile = 0; tile < across * down; ++tile)
          visit(MatrixUnit::FirstSums + tile, advance(sums, tile / across * MatrixRows * blocking.rowBytes +
                                                                (first + tile % across) * machine.target.vectorBytes));
      };
      emitIf(
          ir, addsToSums,
          [&] { forEachSums([&](int tile, Register place) { unit.load(tile, place, blocking.rowBytes); }); },
          [&] { forEachSums([&](int tile, Register) { unit.zero(tile); }); });
      emitLevel(0, trips, term, factor, ir.getInt64(0), [&](Register terms, Register factors, int64_t tail) {
        int64_t rowBytes = tail ? CacheLine : termRowBytes();
        terms = tail ? padTerms(terms, tail) : terms;
        for (int column = 0; column < across; ++column)
          unit.load(MatrixUnit::FirstFactor + column, advance(factors, (first + column) * machine.target.vectorBytes),
                    blocking.rowBytes);
        for (int row = 0; row < down; ++row) {
          unit.load(MatrixUnit::FirstTerm + row, advance(terms, row * MatrixRows * rowBytes), rowBytes);
          for (int column = 0; column < across; ++column)
            unit.dot(MatrixUnit::FirstSums + row * across + column, MatrixUnit::FirstTerm + row,
                     MatrixUnit::FirstFactor + column);
        }
      });
      forEachSums([&](int tile, Register place) { unit.store(tile, place, blocking.rowBytes); });
    }
  }

  void emitStep(Register term, Register factor, bool isOdd) {
    // A transposed first operand has a new cache line at every step, too far apart for the processor to foresee.
    // It asks for the same place in the next block, or else for the line that the next tiles take.
    const Expr &load = blocking.term;
    if (stage.tile->streamsTerms)
      emitPrefetch(ir, term, levels[0].trips * levels[0].termStride);
    else if (load.index.factorOf(stage.rows.back()) == 1 && levels.back().termStride >= 2 * CacheLine &&
             stage.slots[load.source].isLarge())
      emitPrefetch(ir, term, CacheLine + height * byteSize(load.dtype));
    Registers columns;
    for (int64_t vector = 0; vector < vectors; ++vector)
      columns.push_back(loadFactor(factor, vector, isOdd));
    for (int64_t row = 0; row < height; ++row) {
      Register element = isOdd ? broadcastOddTerm(term, row) : broadcastTerm(term, row);
      for (auto [vector, column] : llvm::enumerate(columns)) {
        Register &total = totals[row * vectors + vector];
        total = isPaired ? emitDotOfPairs(ir, machine, column, element, total)
                         : emitMultiplyAdd(ir, element, column, total);
      }
    }
  }

  IRBuilder &ir;
  const Stage &stage;
  const Blocking &blocking;
  const Machine &machine;
  PrefetchQueue::Pace pace;
  Register queue;
  Arithmetic arithmetic;
  int64_t height, width, vectors;
  bool isPaired;
  llvm::FixedVectorType *vectorType;
  SmallVector<Level> levels;
  Registers totals;
  /// The tail is a loop of 0 or 1 trips, which carries the totals.
  Register tailTrips = ir.getInt64(1);
};

} // namespace

Registers emitTileInPlace(IRBuilder &ir, const Stage &stage, const Blocking &blocking, const Machine &machine,
                          const PrefetchQueue &queue, int64_t width, Register term, Register factor) {
  return TileEmitter(ir, stage, blocking, machine, queue.pace, queue.entries(), stage.tile->height, width)
      .emitWhole(term, factor);
}

llvm::Function &emitTile(llvm::Module &module, const Stage &stage, const Blocking &blocking, const Machine &machine,
                         PrefetchQueue::Pace pace, int64_t height, int64_t width) {
  IRBuilder ir(module.getContext());
  llvm::Function &tile = createFunction(
      module, "", {ir.getPtrTy(), ir.getPtrTy(), ir.getPtrTy(), ir.getInt64Ty(), ir.getInt1Ty(), ir.getPtrTy()});
  ir.SetInsertPoint(&tile.getEntryBlock());
  TileEmitter(ir, stage, blocking, machine, pace, tile.getArg(5), height, width)
      .emit(tile.getArg(0), tile.getArg(1), tile.getArg(2), tile.getArg(3), tile.getArg(4));
  ir.CreateRetVoid();
  return tile;
}

} // namespace gradus
