#include "interpreter/cpu/ProductEmitter.h"

#include "interpreter/cpu/MatrixUnit.h"
#include "interpreter/cpu/Packing.h"
#include "interpreter/cpu/Prefetching.h"
#include "interpreter/cpu/TileEmitter.h"

namespace gradus {
namespace {

/// Whether a product has so few terms that the way through the scratch would count, and so short a formula after them
/// that it can be repeated for each of a tile's registers.
bool isBrief(const Stage &stage, const Blocking &blocking) {
  constexpr int64_t MaxTerms = 160, MinPoints = 1 << 12, MaxOperations = 5;
  int64_t operations = stage.stores.size();
  for (auto [isNeeded, expr] : llvm::zip(stage.cone(stage.storedRoots()), stage.exprs))
    if (isNeeded && expr.variables & only(stage.rows.back()) && expr.kind != Expr::Accumulator)
      operations += isFunction(expr.primitive) || !stage.strideOf(expr.index, stage.vector) ? MaxOperations : 1;
  bool storesWholeVectors =
      llvm::all_of(stage.stores, [&](const Store &store) { return stage.strideOf(store.index, stage.vector) == 1; });
  return !blocking.hasSeveralBlocks && !stage.tile->matrixPairs && stage.extent(stage.inner) <= MaxTerms &&
         operations <= MaxOperations && storesWholeVectors &&
         stage.rowCount() * stage.extent(stage.vector) >= MinPoints;
}

/// The heights of the tiles that are called, tallest first; the lower ones take the rows that are left over.
Ints tileHeights(const Stage &stage, bool finishesInRegisters) {
  const Tile &tile = *stage.tile;
  Ints heights;
  if (tile.matrixPairs)
    heights = {2 * MatrixRows, MatrixRows};
  if (!finishesInRegisters && (heights.empty() || tile.height < MatrixRows))
    heights.push_back(tile.height);
  for (int64_t height = llvm::bit_floor<uint64_t>((heights.empty() ? tile.height : heights.back()) - 1); height;
       height /= 2)
    heights.push_back(height);
  // Short runs of rows end alike again and again, so their rest gets a tile of its own.
  int64_t run = stage.extent(stage.rows.back()), rest = run % tile.height;
  bool hasShortRuns = !tile.matrixPairs && stage.rows.size() > 1 && run < 8 * tile.height;
  if (hasShortRuns && rest && !llvm::is_contained(heights, rest))
    heights.insert(llvm::lower_bound(heights, rest, std::greater()), rest);
  return heights;
}

class ProductEmitter {
public:
  ProductEmitter(const Scope &scope, const KernelArguments &range, const Machine &machine)
      : ir(scope.ir), stage(scope.stage), range(range), machine(machine), blocking(stage), panels(scope),
        row(stage.rows.back()), finishesInRegisters(isBrief(stage, blocking)),
        heights(tileHeights(stage, finishesInRegisters)),
        prefetcher(scope, blocking, finishesInRegisters ? stage.tile->height : heights[0], range.rowBegin) {
    llvm::Module &module = *ir.GetInsertBlock()->getModule();
    PrefetchQueue::Pace pace = finishesInRegisters ? PrefetchQueue::Pace() : prefetcher.queue().pace;
    for (int64_t height : heights) {
      auto tileOf = [&](int64_t width) { return &emitTile(module, stage, blocking, machine, pace, height, width); };
      lastTiles.push_back(tileOf(panels.lastWidth));
      tiles.push_back(panels.hasNarrowOne() ? tileOf(stage.tileWidth()) : lastTiles.back());
    }
  }

  void emit(const Scope &scope) {
    emitFor(ir, range.columnBegin, range.columnEnd, 1, [&](Register turn) {
      Scope inside = scope;
      Register done = ir.CreateSub(turn, range.columnBegin);
      isFirstPanel = ir.CreateIsNull(done);
      currentPanel = stage.descending ? ir.CreateSub(ir.CreateSub(range.columnEnd, ir.getInt64(1)), done) : turn;
      Register column = nullptr, width = nullptr;
      std::tie(column, width) = panels.bind(inside, currentPanel);
      Registers lastPacked{llvm::Constant::getNullValue(ir.getPtrTy())};
      emitWhile(ir, range.rowBegin, range.rowEnd, lastPacked, [&](Register first) {
        span = range;
        span.rowBegin = first;
        span.rowEnd = endOfSpan(first);
        emitFor(ir, ir.getInt64(0), ir.getInt64(blocking.count), 1, lastPacked, [&](Register number) {
          emitBlock(inside, {ir, stage, blocking, column, width, number}, lastPacked[0]);
        });
        return span.rowEnd;
      });
    });
  }

private:
  Register endOfSpan(Register first) {
    Register sharing = ir.getInt64(blocking.sharingRows);
    Register end = emitMin(ir, range.rowEnd, ir.CreateAdd(first, ir.CreateSub(sharing, ir.CreateURem(first, sharing))));
    return blocking.maxRows ? emitMin(ir, end, ir.CreateAdd(first, ir.getInt64(blocking.maxRows))) : end;
  }

  /// Where the tiles read a block, which is packed first if need be.
  Register prepareFactor(Scope scope, const FactorBlock &block, Register &lastPacked) {
    if (stage.tile->packedSlot >= 0) {
      int64_t outerBytes = block.level ? blocking.packedStrides[block.level - 1] : 0;
      Register offset = ir.CreateAdd(ir.CreateMul(block.outer, ir.getInt64(outerBytes)),
                                     ir.CreateMul(block.start, ir.getInt64(blocking.packedBytes / blocking.depth)));
      return ir.CreatePtrAdd(panels.sharedPlace(scope, currentPanel), offset);
    }
    scope.bindDigits(stage.rows, span.rowBegin);
    Register source = block.corner(scope).address(blocking.source.source, blocking.source.index);
    if (!stage.tile->isPacked)
      return source;
    Register packed = ir.CreatePtrAdd(range.scratch, ir.getInt64(blocking.sumBytes));
    Register isStale = blocking.hasSeveralBlocks ? ir.getTrue() : ir.CreateICmpNE(source, lastPacked);
    emitIf(ir, isStale, [&] { emitPacking(scope, blocking, block, packed); });
    lastPacked = source;
    return packed;
  }

  void emitBlock(const Scope &scope, const FactorBlock &block, Register &lastPacked) {
    Register factor = prepareFactor(scope, block, lastPacked);
    Registers done{ir.getInt64(0)};
    forEachRowRun(scope, span, 0, done, [&](Scope &run, Register begin, Register end) {
      emitRun(run, block, begin, end, ir.CreateSub(done[0], begin), factor);
      done[0] = ir.CreateAdd(done[0], ir.CreateSub(end, begin));
    });
  }

  /// A value of the tile's row variable plus `shift` is its place in the span.
  void emitRun(const Scope &run, const FactorBlock &block, Register begin, Register end, Register shift,
               Register factor) {
    if (finishesInRegisters)
      begin = emitBriefTiles(run, block, begin, end, shift, factor);
    if (heights.empty())
      return;
    Register isFinal = ir.CreateICmpEQ(block.number, ir.getInt64(blocking.count - 1));
    Registers none;
    emitWhile(ir, begin, end, none, [&](Register first) {
      Scope corner = block.corner(run);
      corner.bind(row, first);
      Register place = ir.CreateAdd(first, shift);
      Register sums = blocking.hasSeveralBlocks ? sumsOf(range.scratch, place) : range.scratch;
      if (!finishesInRegisters)
        prefetch(corner, block, place, emitMin(ir, ir.CreateSub(end, first), ir.getInt64(heights[0])));
      Register height = callTile(block, ir.CreateSub(end, first),
                                 corner.address(blocking.term.source, blocking.term.index), factor, sums);
      emitIf(ir, isFinal, [&] { emitEpilogue(run, block, first, height, sums); });
      return ir.CreateAdd(first, height);
    });
  }

  void prefetch(const Scope &corner, const FactorBlock &block, Register place, Register rows) {
    prefetcher.emit({corner, block, currentPanel, isFirstPanel, ir.CreateSub(span.rowEnd, span.rowBegin), place,
                     ir.CreateAdd(place, rows)});
  }

  /// Takes the tiles of full height from their registers to the results, and gives the first row that is left.
  Register emitBriefTiles(Scope run, const FactorBlock &block, Register begin, Register end, Register shift,
                          Register factor) {
    int64_t height = stage.tile->height;
    Register rest = ir.CreateSub(end, ir.CreateURem(ir.CreateSub(end, begin), ir.getInt64(height)));
    run.hoist(stage.storedRoots());
    auto emitTiles = [&](int64_t width) {
      emitFor(ir, begin, rest, height, [&](Register first) {
        Scope corner = block.corner(run);
        corner.bind(row, first);
        prefetch(corner, block, ir.CreateAdd(first, shift), ir.getInt64(height));
        Registers sums = emitTileInPlace(ir, stage, blocking, machine, prefetcher.queue(), width,
                                         corner.address(blocking.term.source, blocking.term.index), factor);
        int64_t vectors = sums.size() / height;
        for (int64_t vector = 0; vector < vectors; ++vector) {
          Scope column = run;
          int64_t offset = vector * stage.lanes;
          column.bindLanes(stage.vector, ir.CreateAdd(block.column, ir.getInt64(offset)), stage.lanes,
                           ir.getInt64(width - offset));
          column.hoist(stage.storedRoots());
          for (int64_t step = 0; step < height; ++step) {
            Scope point = column;
            point.bind(row, ir.CreateAdd(first, ir.getInt64(step)));
            point.bindAccumulators(sums[step * vectors + vector]);
            point.storeResults();
          }
        }
      });
    };
    if (panels.hasNarrowOne())
      emitIf(
          ir, ir.CreateICmpEQ(block.width, ir.getInt64(stage.tileWidth())), [&] { emitTiles(stage.tileWidth()); },
          [&] { emitTiles(panels.lastWidth); });
    else
      emitTiles(panels.lastWidth);
    return rest;
  }

  Register sumsOf(Register base, Register rows) {
    return ir.CreatePtrAdd(base, ir.CreateMul(rows, ir.getInt64(blocking.rowBytes)));
  }

  /// Runs the tallest tile that fits into `rowsLeft`, and gives its height.
  Register callTile(const FactorBlock &block, Register rowsLeft, Register term, Register factor, Register sums) {
    Register isWhole = ir.CreateICmpEQ(block.width, ir.getInt64(stage.tileWidth())), height = nullptr, callee = nullptr;
    for (auto [candidate, tile, lastTile] : llvm::reverse(llvm::zip(heights, tiles, lastTiles))) {
      Register fits = ir.CreateICmpSGE(rowsLeft, ir.getInt64(candidate));
      Register function = panels.hasNarrowOne() ? ir.CreateSelect(isWhole, tile, lastTile) : tile;
      callee = callee ? ir.CreateSelect(fits, function, callee) : function;
      height = height ? ir.CreateSelect(fits, ir.getInt64(candidate), height) : ir.getInt64(candidate);
    }
    ir.CreateCall(tiles[0]->getFunctionType(), callee,
                  {term, factor, sums, block.depth, ir.CreateIsNotNull(block.number), prefetcher.queue().entries()});
    return height;
  }

  void emitEpilogue(Scope scope, const FactorBlock &block, Register first, Register height, Register sums) {
    DType dtype = stage.accumulators[0].dtype;
    // A short formula takes a tile's row at once; a long one, as much as keeps its values in registers.
    constexpr size_t ShortFormula = 16;
    int64_t lanes = stage.lanes;
    while (stage.tileWidth() % (2 * lanes) == 0 && lanes < (stage.exprs.size() <= ShortFormula ? 4 : 2) * stage.lanes)
      lanes *= 2;
    auto *type = llvm::FixedVectorType::get(scope.arithmetic.registerType(dtype), lanes);
    scope.hoist(stage.storedRoots());
    Registers none;
    Register end = ir.CreateAdd(block.column, block.width);
    forEachVector(scope, stage.vector, lanes, block.column, end, panels.columns % lanes, none, [&](Scope &vector) {
      vector.hoist(stage.storedRoots());
      Register column = ir.CreateGEP(type->getElementType(), sums, ir.CreateSub(vector.firstLane(), block.column));
      emitFor(ir, ir.getInt64(0), height, 1, [&](Register step) {
        Scope point = vector;
        point.bind(row, ir.CreateAdd(first, step));
        point.bindAccumulators({ir.CreateAlignedLoad(type, sumsOf(column, step), llvm::Align(byteSize(dtype)))});
        point.storeResults();
      });
    });
  }

  IRBuilder &ir;
  const Stage &stage;
  const KernelArguments &range;
  const Machine &machine;
  Blocking blocking;
  Panels panels;
  int row;
  bool finishesInRegisters;
  Ints heights;
  Prefetcher prefetcher;
  Register currentPanel = nullptr, isFirstPanel = nullptr;
  /// The rows that go through all the blocks together.
  KernelArguments span{};
  SmallVector<llvm::Function *> tiles, lastTiles;
};

} // namespace

void emitProduct(const Scope &scope, const KernelArguments &range, const Machine &machine) {
  if (scope.stage.kind != Stage::Pack) {
    int64_t pairs = scope.stage.tile->matrixPairs;
    if (pairs)
      MatrixUnit::configure(scope.ir, machine, pairs);
    ProductEmitter(scope, range, machine).emit(scope);
    if (pairs)
      MatrixUnit::release(scope.ir, machine);
    return;
  }
  Panels panels(scope);
  emitFor(scope.ir, range.columnBegin, range.columnEnd, 1, [&](Register panel) {
    Scope inside = scope;
    auto [column, width] = panels.bind(inside, panel);
    Blocking whole(scope.stage);
    emitPacking(inside, whole, {scope.ir, scope.stage, whole, column, width, scope.ir.getInt64(0)},
                panels.sharedPlace(inside, panel));
  });
}

} // namespace gradus
