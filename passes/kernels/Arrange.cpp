#include "passes/kernels/Arrange.h"

#include "passes/kernels/Loops.h"
#include "passes/kernels/Reuse.h"
#include "passes/kernels/Transposition.h"

#include "llvm/ADT/bit.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/MathExtras.h"

namespace gradus {
namespace {

bool isLinear(const Stage &stage, const Expr *load) {
  return load && load->operands.empty() && llvm::all_of(load->index.terms(), [&](Index::Term term) {
           return stage.atoms[term.atom].kind == Atom::Variable || !stage.atoms[term.atom].variables;
         });
}

/// Packing also follows quotients, which remain where a weight's blocks and the other operand's heads do not nest.
bool canPack(const Stage &stage, const Expr *load) {
  return load && load->operands.empty() && !stage.looksUp(load->index);
}

/// Whether it is computed a lane at a time.
bool callsLibrary(const Expr &expr) {
  Primitive first = expr.dtype == DType::Double ? Primitive::Exp : Primitive::Sin;
  return (expr.primitive >= first && expr.primitive <= Primitive::Cos) || expr.primitive == Primitive::Atan2 ||
         (expr.primitive == Primitive::Rem && isFloating(expr.dtype));
}

/// Estimates cycles, to compare the choices for the variable along the lanes and to judge what is worth a thread.
class CostModel {
public:
  CostModel(const Stage &stage, int vector, const Target &target)
      : stage(stage), vector(vector), lanes(vector < 0 ? 1 : target.lanes()),
        gathersQuickly(target.hasMaskRegisters()) {}

  double total() const {
    bool isAcrossLanes = llvm::is_contained(stage.inner, vector);
    double points = static_cast<double>(stage.rowCount()), steps = static_cast<double>(stage.extent(stage.inner));
    double share = vector < 0 ? 1 : 1.0 * llvm::divideCeil(stage.extent(vector), lanes) / stage.extent(vector);
    double inside = costOf(stage.accumulatedRoots(), vector) + stage.accumulators.size();
    double after = costOf(stage.storedRoots(), isAcrossLanes ? -1 : vector) + 1;
    for (const Store &store : stage.stores)
      after += isAcrossLanes ? 1 : accessCost(store.index, true);
    after *= stage.extent(stage.unrolled);
    if (stage.kind != Stage::Reduce)
      return points * steps * share * (inside + after);
    constexpr double AcrossLanes = 8;
    return points *
           (steps * share * inside + (isAcrossLanes ? after + AcrossLanes * stage.accumulators.size() : share * after));
  }

private:
  double accessCost(const Index &index, bool isStore) const {
    std::optional<int64_t> stride = vector < 0 ? 0 : stage.strideOf(index, vector);
    if (stride && (*stride == 0 || *stride == 1))
      return 1;
    if (stride && *stride >= -1 && *stride <= MaxShuffledStride && !(isStore && *stride < 0))
      return 2.0 * std::abs(*stride);
    return (isStore ? 4.0 : !stride && gathersQuickly ? 1.0 : 2.5) * std::min(lanes, stage.extent(vector)) + 8;
  }

  double costOf(ArrayRef<int> roots, int along) const {
    double cost = 0;
    for (auto [isNeeded, expr] : llvm::zip(stage.cone(roots), stage.exprs)) {
      if (!isNeeded || !expr.variables)
        continue;

      cost += expr.kind == Expr::Load      ? (along < 0 ? 0.5 : accessCost(expr.index, false))
              : callsLibrary(expr)         ? 20.0 * (along < 0 ? 1 : std::min(lanes, stage.extent(along)))
              : isFunction(expr.primitive) ? 7
                                           : 0.4;
    }
    return cost;
  }

  const Stage &stage;
  int vector;
  int64_t lanes;
  bool gathersQuickly;
};

/// Several registers at a time hide the latency of a long formula or of an accumulator.
int64_t lanesFor(const Stage &stage, const Target &target) {
  int64_t extent = stage.extent(stage.vector), lanes = target.lanes();
  if (extent <= lanes)
    return llvm::bit_ceil<uint64_t>(extent);
  // A transform's many streams each take a whole cache line at once.
  if (int64_t line = CacheLine / sizeof(float); stage.transform)
    return extent % line ? lanes : line;
  bool isShort = stage.exprs.size() <= 6 && stage.kind == Stage::Reduce;
  for (int64_t wide = (isShort ? 4 : 2) * lanes; wide > lanes; wide /= 2)
    if (extent >= (stage.hasColumns() ? 1 : 2) * wide && (extent % wide == 0 || extent >= 8 * wide))
      return wide;
  return lanes;
}

/// What the stage waits for rows that it looks up in a table which is not in the cache, though it asks for them early.
double lookupCycles(const Stage &stage) {
  constexpr double CyclesPerRow = 30;
  double cycles = 0;
  for (auto [slot, index] : stage.accesses(stage.allRoots()))
    if (stage.slots[slot].isHuge() && stage.hasColumns() && stage.strideOf(*index, stage.vector) == 1 &&
        stage.looksUp(*index))
      cycles += CyclesPerRow * stage.rowCount() * stage.extent(stage.inner);
  return cycles;
}

/// Threads that shared out a scatter's short rows by columns would fight over cache lines, or have nothing to do.
void chooseOwners(Stage &stage, const Target &target) {
  if (stage.kind != Stage::Scatter || !stage.rows.empty() || stage.inner.empty() || !canSplit(stage) ||
      stage.strideOf(stage.stores[0].index, stage.vector) != 1)
    return;
  int64_t bytes = stage.columnCount() * byteSize(stage.slots[stage.stores[0].slot].dtype);
  // Shares that end inside a line must be long, so that the line which two threads write is a small part of them.
  constexpr int64_t MinWholeLines = 2, MinRaggedLines = 16;
  int64_t lineEach = CacheLine * target.threads;
  if (bytes >= (bytes % lineEach ? MinRaggedLines : MinWholeLines) * lineEach)
    return;
  int64_t owners = stage.usefulThreads(target.threads);
  stage.rows.push_back(stage.atoms.size());
  stage.atoms.push_back({.range = {0, owners - 1}, .variables = only(stage.rows[0])});
  stage.hasOwners = true;
}

void chooseVector(Stage &stage, const Target &target) {
  SmallVector<int> candidates(llvm::reverse(stage.rows));
  if (stage.kind == Stage::Reduce && !stage.transform)
    llvm::append_range(candidates, stage.inner);
  stage.cycles = CostModel(stage, -1, target).total();
  for (int candidate : candidates)
    if (double cycles = CostModel(stage, candidate, target).total(); cycles < stage.cycles) {
      stage.cycles = cycles;
      stage.vector = candidate;
    }
  // Column by column, a scatter would come back to each line of its destination again and again.
  if (stage.kind == Stage::Scatter && stage.vector < 0 && stage.rows.size() == 1 &&
      stage.strideOf(stage.stores[0].index, stage.rows[0]) == 1)
    stage.vector = stage.rows[0];
  if (stage.vector < 0)
    return;
  llvm::erase(stage.rows, stage.vector);
  if (llvm::is_contained(stage.inner, stage.vector))
    moveToBack(stage.inner, stage.vector);
  stage.cycles += lookupCycles(stage);
  stage.lanes = lanesFor(stage, target);
  reuseLoads(stage, target);
  chooseOwners(stage, target);
}

/// Whether a product would leave most lanes idle along `vector`, but has an inner variable that fills them.
bool prefersLanesAlongTerms(const Stage &stage, int vector, int64_t lanes) {
  auto filled = [&](int variable) {
    return 1.0 * stage.extent(variable) / llvm::alignTo(stage.extent(variable), lanes);
  };
  const Accumulator &product = stage.accumulators[0];
  return llvm::any_of(stage.inner, [&](int variable) {
    return filled(variable) > 2 * filled(vector) && stage.loadUnder(product.term)->index.factorOf(variable) == 1 &&
           stage.loadUnder(product.factor)->index.factorOf(variable) == 1;
  });
}

bool needsPacking(const Stage &stage) {
  const Accumulator &product = stage.accumulators[0];
  const Expr &factor = stage.exprs[product.factor];
  if (const Expr *load = stage.loadUnder(product.factor);
      !isLinear(stage, load) || load->index.factorOf(stage.vector) != 1)
    return true;
  // What only one tile reads is converted as that loads it, so that memory and arithmetic overlap.
  if (factor.kind != Expr::Load || factor.dtype != product.dtype)
    return stage.sharingRows() > stage.tile->height || stage.tile->matrixPairs;
  // Rows that lie far apart or straddle cache lines are slow to read again and again.
  constexpr int64_t FarBytes = 512, MinRows = 48;
  int64_t stride = factor.index.factorOf(stage.inner.back());
  return stride > stage.tileWidth() && (stride * byteSize(factor.dtype) >= FarBytes || stride % stage.lanes) &&
         stage.extent(stage.rows.back()) >= MinRows;
}

/// Tiles a product in which each operand's elements are used more than once.
bool tryTile(Stage &stage, const Target &target) {
  if (stage.accumulators.size() != 1 || stage.accumulators[0].factor < 0 || !isFloating(stage.accumulators[0].dtype) ||
      stage.rows.size() < 2 || stage.inner.empty())
    return false;
  Accumulator &product = stage.accumulators[0];
  int vector = stage.rows.back();
  if (stage.exprs[product.term].variables & only(vector))
    std::swap(product.term, product.factor);
  const Expr &term = stage.exprs[product.term], &factor = stage.exprs[product.factor];
  if (term.kind != Expr::Load || !isLinear(stage, &term) || !canPack(stage, stage.loadUnder(product.factor)) ||
      term.variables & only(vector) || !(factor.variables & only(vector)))
    return false;

  int64_t lanes = target.lanes(product.dtype), vectors = llvm::divideCeil(stage.extent(vector), lanes);
  if (prefersLanesAlongTerms(stage, vector, lanes))
    return false;
  Tile tile{.vectors = evenStep(vectors, target.tileVectors())};
  // Taller tiles gain nothing, and more rows than that would leave the cache's ways.
  constexpr int64_t MaxHeight = 16;
  int64_t tallest = std::min((target.vectorRegisters - 1 - tile.vectors) / tile.vectors, MaxHeight);
  int row = -1;
  for (int candidate : stage.rows) {
    // A narrow tile is quick at this height already, and the threads then keep the batch that they had before.
    constexpr int64_t TallEnough = 7;
    int64_t wanted = row == stage.rows[0] && tile.vectors <= 2 ? std::min(tallest, TallEnough) : tallest;
    if (!(factor.variables & only(candidate)) &&
        (row < 0 || stage.extent(candidate) >= std::min(stage.extent(row), wanted)))
      row = candidate;
  }
  if (row < 0)
    return false;
  // Rows that lie whole pages apart all fall into one set of the cache.
  constexpr int64_t Page = 4096, Ways = 8;
  if (term.index.factorOf(row) % (Page / byteSize(term.dtype)) == 0)
    tallest = std::min(tallest, Ways);
  tile.height = evenStep(stage.extent(row), tallest);

  sortByStride(stage.inner, term.index);
  for (int variable : stage.inner)
    if (target.hasBFloat16Dot && term.dtype == DType::BFloat16 && term.index.factorOf(variable) == 1)
      tile.paired = variable;
  if (tile.paired >= 0)
    moveToBack(stage.inner, tile.paired);
  if (tile.paired >= 0 && target.hasMatrixUnit && stage.extent(row) >= MatrixRows &&
      stage.extent(tile.paired) >= MatrixRows) {
    // A few steps are made equal, so that there may be no tail; many keep their rows on cache lines.
    int64_t pairs = llvm::divideCeil(stage.extent(tile.paired), 2), steps = llvm::divideCeil(pairs, MatrixRows);
    tile.matrixPairs = steps > 4 ? MatrixRows : llvm::divideCeil(pairs, steps);
    tile.pairedMultiple = 2 * tile.matrixPairs;
  }

  stage.vector = stage.rows.pop_back_val();
  stage.lanes = lanes;
  stage.tile = tile;
  // Images that small filters slide over are rows, so that the stages around them can go over the same chunks.
  bool isSlidOver =
      stage.inner.size() > 1 && !stage.slots[term.source].isLarge() && !(term.variables & only(stage.rows[0]));
  // A batch of products that lies inside the rows, as a transformed image's points do, is in the panels.
  auto isPanel = [&, outermost = stage.rows[0]](int variable) {
    return variable != row &&
           (stage.termHas(variable) ? row == outermost && factor.variables & only(variable) : !isSlidOver);
  };
  llvm::copy_if(stage.rows, std::back_inserter(stage.panels), isPanel);
  llvm::erase_if(stage.rows, isPanel);
  moveToBack(stage.rows, row);
  // All the rows that use one piece of the second operand come together.
  std::stable_partition(stage.rows.begin() + 1, stage.rows.end(),
                        [&](int variable) { return factor.variables & only(variable); });
  stage.tile->isPacked = needsPacking(stage);
  stage.cycles = 1.0 * stage.rowCount() * stage.extent(stage.panels) * vectors * (0.5 * stage.extent(stage.inner) + 2);
  return true;
}

/// Goes through the shared variables for as long as each cuts the slot's shares into equal ones. `load` may be null.
int64_t localPartsOf(const Stage &stage, const Slot &slot, Index index, const Expr *load) {
  int64_t parts = 1;
  Interval overshoot = load ? load->overshoot : Interval();
  for (int variable : stage.shared()) {
    int64_t share = index.factorOf(variable), finer = parts * stage.extent(variable);
    index.drop(variable);
    overshoot = load && load->straying & only(variable) ? Interval() : overshoot;
    Interval rest = stage.rangeOf(index + slot.offset);
    if (llvm::checkedMul(share, finer) != slot.span || rest.low + overshoot.low < 0 ||
        rest.high - overshoot.high >= share)
      break;
    parts = finer;
  }
  return parts;
}

void findLocalParts(Stage &stage) {
  for (Slot &slot : stage.slots)
    slot.localParts = slot.value ? stage.sharedCount() : 1;
  auto visit = [&](Slot &slot, const Index &index, const Expr *load) {
    slot.localParts = std::min(slot.localParts, localPartsOf(stage, slot, index, load));
  };
  for (const Expr &expr : stage.exprs)
    if (expr.kind == Expr::Load)
      visit(stage.slots[expr.source], expr.index, &expr);
  for (const Store &store : stage.stores)
    visit(stage.slots[store.slot], store.index, nullptr);
}

} // namespace

void arrange(Stage &stage, const Target &target) {
  if (stage.kind == Stage::Sort)
    stage.cycles = 30.0 * stage.rowCount() * stage.extent(stage.inner);
  else if (!tryTile(stage, target) && !tryTranspose(stage, target))
    chooseVector(stage, target);
  findLocalParts(stage);
}

} // namespace gradus
