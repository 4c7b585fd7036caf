#include "interpreter/cpu/ProductEmitter.h"

#include "interpreter/cpu/MatrixUnit.h"
#include "interpreter/cpu/Packing.h"
#include "interpreter/cpu/TileEmitter.h"
#include "passes/kernels/SharedPacking.h"

namespace gradus {
namespace {

/// How a stage's columns are cut into panels of one tile's width.
struct Panels {
  explicit Panels(const Scope &scope)
      : ir(scope.ir), stage(scope.stage), columns(stage.extent(stage.vector)),
        count(llvm::divideCeil(columns, stage.tileWidth())), lastWidth(columns - (count - 1) * stage.tileWidth()) {}

  bool hasNarrowOne() const { return count > 1 && lastWidth != stage.tileWidth(); }

  /// Binds a panel's variables, and gives all of that panel as one block.
  FactorBlock bind(Scope &scope, Register panel) const {
    scope.bindDigits(stage.panels, ir.CreateUDiv(panel, ir.getInt64(count)));
    Register whole = ir.getInt64(stage.tileWidth());
    Register column = count == 1 ? ir.getInt64(0) : ir.CreateMul(ir.CreateURem(panel, ir.getInt64(count)), whole);
    Register width =
        hasNarrowOne() ? emitMin(ir, ir.CreateSub(ir.getInt64(columns), column), whole) : ir.getInt64(lastWidth);
    return {column, width, ir.getInt64(0), ir.getInt64(stage.extent(stage.inner[0]))};
  }

  /// Where a `Pack` stage puts the panel.
  Register sharedPlace(Scope &scope, Register panel) const {
    return ir.CreatePtrAdd(scope.address(stage.tile->packedSlot, 0),
                           ir.CreateMul(panel, ir.getInt64(packedPanelBytes(stage))));
  }

  IRBuilder &ir;
  const Stage &stage;
  int64_t columns, count, lastWidth;
};

class ProductEmitter {
public:
  ProductEmitter(const Scope &scope, const KernelArguments &range, const Machine &machine)
      : ir(scope.ir), stage(scope.stage), range(range), blocking(stage), panels(scope), row(stage.rows.back()) {
    if (stage.tile->matrixPairs)
      heights = {2 * MatrixRows, MatrixRows};
    if (heights.empty() || stage.tile->height < MatrixRows)
      heights.push_back(stage.tile->height);
    for (int64_t height = llvm::bit_floor<uint64_t>(heights.back() - 1); height; height /= 2)
      heights.push_back(height);
    llvm::Module &module = *ir.GetInsertBlock()->getModule();
    for (int64_t height : heights) {
      lastTiles.push_back(&emitTile(module, stage, blocking, machine, height, panels.lastWidth));
      tiles.push_back(panels.hasNarrowOne() ? &emitTile(module, stage, blocking, machine, height, stage.tileWidth())
                                            : lastTiles.back());
    }
  }

  void emit(const Scope &scope) {
    emitFor(ir, range.columnBegin, range.columnEnd, 1, [&](Register panel) {
      Scope inside = scope;
      currentPanel = panel;
      FactorBlock whole = panels.bind(inside, panel);
      Registers lastPacked{llvm::Constant::getNullValue(ir.getPtrTy())};
      forEachRowRun(inside, range, blocking.maxRows, lastPacked, [&](Scope &run, Register begin, Register end) {
        emitFor(ir, ir.getInt64(0), whole.depth, blocking.depth, lastPacked, [&](Register start) {
          Register depth = emitMin(ir, ir.CreateSub(whole.depth, start), ir.getInt64(blocking.depth));
          emitBlock(run, {whole.column, whole.width, start, depth}, begin, end, lastPacked[0]);
        });
      });
    });
  }

private:
  Scope atStartOf(const Scope &run, const FactorBlock &block) const {
    Scope start = run;
    start.bind(stage.vector, block.column);
    for (int variable : stage.inner)
      start.bind(variable, variable == stage.inner[0] ? block.start : ir.getInt64(0));
    return start;
  }

  void emitBlock(const Scope &run, const FactorBlock &block, Register begin, Register end, Register &lastPacked) {
    Scope start = atStartOf(run, block);
    Register factor = start.address(blocking.source.source, blocking.source.index);
    if (stage.tile->packedSlot >= 0) {
      Register offset = ir.CreateMul(block.start, ir.getInt64(blocking.packedBytes / blocking.depth));
      factor = ir.CreatePtrAdd(panels.sharedPlace(start, currentPanel), offset);
    } else if (stage.tile->isPacked) {
      Register packed = ir.CreatePtrAdd(range.scratch, ir.getInt64(blocking.sumBytes));
      emitIf(ir, ir.CreateICmpNE(factor, lastPacked), [&] { emitPacking(run, blocking, block, packed); });
      lastPacked = std::exchange(factor, packed);
    }
    Register isFinal =
        ir.CreateICmpEQ(ir.CreateAdd(block.start, block.depth), ir.getInt64(stage.extent(stage.inner[0])));
    Registers none;
    emitWhile(ir, begin, end, none, [&](Register first) {
      Scope corner = start;
      corner.bind(row, first);
      Register sums = blocking.hasSeveralBlocks ? sumsOf(range.scratch, ir.CreateSub(first, begin)) : range.scratch;
      prefetchEpilogue(corner, block);
      prefetchNextRows(corner);
      if (stage.tile->packedSlot < 0)
        prefetchNextBlock(run, block, begin, end, first);
      Register height = callTile(block, ir.CreateSub(end, first),
                                 corner.address(blocking.term.source, blocking.term.index), factor, sums);
      emitIf(ir, isFinal, [&] { emitEpilogue(run, block, first, height, sums); });
      return ir.CreateAdd(first, height);
    });
  }

  /// Asks for what a tile's stores read and write, so that it arrives while the tile is computed. Each of the last
  /// blocks asks for some of the rows, which keeps the memory busy evenly.
  void prefetchEpilogue(Scope corner, const FactorBlock &block) {

    SmallVector<std::pair<int, const Index *>> accesses;
    for (const Store &store : stage.stores)
      accesses.emplace_back(store.slot, &store.index);
    for (auto [isNeeded, expr] : llvm::zip(stage.cone(stage.storedRoots()), stage.exprs))
      if (isNeeded && expr.kind == Expr::Load)
        accesses.emplace_back(expr.source, &expr.index);
    llvm::erase_if(accesses, [&](auto access) {
      return !stage.slots[access.first].isLarge() || stage.strideOf(*access.second, stage.vector) != 1 ||
             !stage.strideOf(*access.second, row).value_or(0);
    });
    if (accesses.empty())
      return;
    auto prefetchRow = [&](Register step) {
      for (auto [slot, index] : accesses) {
        int64_t element = byteSize(stage.slots[slot].dtype);
        Register first = ir.CreatePtrAdd(corner.address(slot, *index),
                                         ir.CreateMul(step, ir.getInt64(index->factorOf(row) * element)));
        for (int64_t bytes = 0; bytes < stage.tileWidth() * element; bytes += CacheLine)
          emitPrefetch(ir, first, bytes, stage.slots[slot].isWritten);
      }
    };
    int64_t blocks = llvm::divideCeil(stage.extent(stage.inner[0]), blocking.depth);
    Register blocksLeft =
        ir.CreateSub(ir.getInt64(blocks - 1), ir.CreateUDiv(block.start, ir.getInt64(blocking.depth)));
    emitFor(ir, blocksLeft, ir.getInt64(heights[0]), blocks, prefetchRow);
  }

  /// The first panel meets the first operand cold, in pieces too short for the processor to foresee.
  void prefetchNextRows(Scope corner) {
    const Expr &term = blocking.term;
    if (!blocking.hasSeveralBlocks || stage.inner.size() > 1 || term.index.factorOf(stage.inner[0]) != 1 ||
        !stage.slots[term.source].isLarge())
      return;
    int64_t element = byteSize(term.dtype), rowBytes = term.index.factorOf(row) * element;
    emitIf(ir, ir.CreateICmpEQ(currentPanel, range.columnBegin), [&] {
      Register first = corner.address(term.source, term.index);
      emitFor(ir, ir.getInt64(heights[0]), ir.getInt64(2 * heights[0]), 1, [&](Register step) {
        Register start = ir.CreatePtrAdd(first, ir.CreateMul(step, ir.getInt64(rowBytes)));
        emitFor(ir, ir.getInt64(0), ir.getInt64(blocking.depth * element + 1), CacheLine,
                [&](Register bytes) { emitPrefetch(ir, ir.CreatePtrAdd(start, bytes), 0); });
      });
    });
  }

  /// Each tile asks for its share of the second operand's next block, which would else be waited for all at once.
  void prefetchNextBlock(const Scope &run, const FactorBlock &block, Register begin, Register end, Register first) {
    const Expr &source = blocking.source;
    SmallVector<int> variables(stage.inner);
    variables.push_back(stage.vector);
    llvm::sort(variables,
               [&](int a, int b) { return std::abs(source.index.factorOf(a)) > std::abs(source.index.factorOf(b)); });
    bool isBatched = llvm::any_of(stage.rows, [&](int variable) { return source.variables & only(variable); });
    if (!stage.slots[source.source].isLarge() || isBatched || source.index.factorOf(variables.back()) != 1 ||
        stage.extent(row) < 2 * heights[0])
      return;
    // The block is cut into runs of a few lines along the variable that is contiguous.
    int64_t element = byteSize(source.dtype), runs = 1, runLength = 4 * CacheLine / element;
    Ints counts;
    for (int variable : variables) {
      int64_t count = variable == stage.vector     ? stage.tileWidth()
                      : variable == stage.inner[0] ? blocking.depth
                                                   : stage.extent(variable);
      if (variable == variables.back()) {
        runLength = std::min(runLength, count);
        count = llvm::divideCeil(count, runLength);
      }
      runs *= counts.emplace_back(count);
    }
    Register following = ir.CreateAdd(block.start, block.depth);
    Register isLast = ir.CreateICmpEQ(following, ir.getInt64(stage.extent(stage.inner[0])));
    Scope next = run;
    Register column = panels.bind(next, ir.CreateAdd(currentPanel, ir.CreateZExt(isLast, ir.getInt64Ty()))).column;
    Register start = ir.CreateSelect(isLast, ir.getInt64(0), following);
    Register origin = atStartOf(next, {.column = column, .start = start}).address(source.source, source.index);
    auto shareBefore = [&](Register position) {
      return ir.CreateUDiv(ir.CreateMul(ir.CreateSub(position, begin), ir.getInt64(runs)), ir.CreateSub(end, begin));
    };
    emitFor(ir, shareBefore(first), shareBefore(emitMin(ir, ir.CreateAdd(first, ir.getInt64(heights[0])), end)), 1,
            [&](Register number) {
              Register place = origin;
              for (auto [variable, count] : llvm::reverse(llvm::zip(variables, counts))) {
                int64_t stride =
                    source.index.factorOf(variable) * element * (variable == variables.back() ? runLength : 1);
                place = ir.CreatePtrAdd(place,
                                        ir.CreateMul(ir.CreateURem(number, ir.getInt64(count)), ir.getInt64(stride)));
                number = ir.CreateUDiv(number, ir.getInt64(count));
              }
              for (int64_t bytes = 0; bytes < runLength * element; bytes += CacheLine)
                emitPrefetch(ir, place, bytes);
            });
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
                  {term, factor, sums, block.depth, ir.CreateIsNotNull(block.start)});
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
  Blocking blocking;
  Panels panels;
  int row;
  Register currentPanel = nullptr;
  /// Tallest first; the lower ones take the rows that are left over.
  Ints heights;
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
    FactorBlock whole = panels.bind(inside, panel);
    emitPacking(inside, Blocking(scope.stage), whole, panels.sharedPlace(inside, panel));
  });
}

} // namespace gradus
