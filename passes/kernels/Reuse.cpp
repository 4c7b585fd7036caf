#include "passes/kernels/Reuse.h"

#include "passes/kernels/Loops.h"

#include "llvm/Support/MathExtras.h"

namespace gradus {

/// The longest block, up to `most`, that divides `extent`.
static int64_t evenBlock(int64_t extent, int64_t most) {
  while (most > 1 && extent % most)
    --most;
  return most;
}

/// How many taps a window moves for a step of `position`; 0 unless neighbouring windows overlap.
static int64_t stepInTaps(const Stage &stage, const Expr &load, int position, int tap) {
  int64_t step = load.index.factorOf(position), spacing = load.index.factorOf(tap);
  return spacing && step % spacing == 0 && std::abs(step / spacing) < stage.extent(tap) ? std::abs(step / spacing) : 0;
}

/// Moves short rows inside a long reduction, where that lets their accumulators share what they load.
static void unrollRows(Stage &stage, const Target &target) {
  constexpr int64_t SpareRegisters = 6, MaxExprs = 16;
  // Without columns, each accumulator ends in a sum across its lanes.
  int64_t minTerms = stage.hasColumns() ? 32 : 64;
  if (stage.kind != Stage::Reduce || stage.vector < 0 || stage.accumulators.size() != 1 ||
      stage.accumulators[0].factor < 0 || stage.extent(stage.inner) < minTerms || stage.exprs.size() > MaxExprs)
    return;
  Variables inBoth =
      stage.exprs[stage.accumulators[0].term].variables & stage.exprs[stage.accumulators[0].factor].variables;
  // Rows of one operand alone share the other's loads, so one that is too long gives way to a row of the other.
  auto lastOnlyIn = [&](int operand) {
    auto rows = llvm::reverse(llvm::drop_begin(stage.rows, !stage.rows.empty()));
    auto found = llvm::find_if(rows, [&](int row) { return stage.exprs[operand].variables & ~inBoth & only(row); });
    return found == rows.end() ? -1 : *found;
  };
  int first = lastOnlyIn(stage.accumulators[0].term), second = lastOnlyIn(stage.accumulators[0].factor);
  if (first >= 0 && second >= 0 && stage.extent(second) < stage.extent(first))
    std::swap(first, second);
  int64_t room = target.vectorRegisters - SpareRegisters;
  if (first >= 0 && second >= 0 && stage.extent({first, second}) > room && stage.extent(first) <= room / 2 &&
      canSplit(stage)) {
    if (int64_t block = evenBlock(stage.extent(second), room / stage.extent(first)); block > 1) {
      llvm::erase(stage.rows, first);
      stage.unrolled = {splitVariable(stage, second, block), first};
    }
  }
  for (size_t position = stage.rows.size(); position-- > 1;) {
    int row = stage.rows[position];
    if (inBoth & only(row) || stage.extent(stage.unrolled) * stage.extent(row) > room)
      continue;
    stage.unrolled.insert(stage.unrolled.begin(), row);
    stage.rows.erase(stage.rows.begin() + position);
  }
  if (int64_t copies = stage.extent(stage.unrolled); copies >= 4)
    stage.lanes = std::min(stage.lanes, (2 * copies <= room && stage.hasColumns() ? 2 : 1) * target.lanes());
}

/// Takes several neighbouring windows at once: they share most loads, and only the outer ones can meet the padding.
static void blockWindows(Stage &stage, const Target &target) {
  constexpr int64_t MinCycles = 4000, MaxExprs = 24, MaxBlock = 8;
  const Expr *load = mainLoad(stage);
  if (stage.kind != Stage::Reduce || stage.transform || !stage.hasColumns() || !stage.unrolled.empty() ||
      stage.rows.size() < 2 || stage.inner.empty() || !load || stage.cycles < MinCycles ||
      stage.exprs.size() > MaxExprs || !canSplit(stage))
    return;
  int row = stage.rows.back(), tap = stage.inner.back();
  int64_t step = stepInTaps(stage, *load, row, tap);
  if (!step || stage.extent(tap) > MaxBlockedTaps)
    return;
  int64_t block = std::min<int64_t>(MaxBlock, target.vectorRegisters / 2 / stage.accumulators.size());
  // Strided windows share little, and go through memory better in short blocks, unless one block is the whole row.
  if (step > 1 && stage.extent(row) > block)
    block = std::min<int64_t>(block, 2);
  block = evenBlock(stage.extent(row), block);
  if (block <= 1)
    return;
  stage.unrolled = {splitVariable(stage, row, block)};
  if (block >= 4)
    stage.lanes = std::min(stage.lanes, target.lanes());
}

/// The same for a filter's gradient, where the windows are the terms and the taps have the accumulators.
static void blockTerms(Stage &stage, const Target &target) {
  const Expr *load = mainLoad(stage);
  // Each tap's last load waits in a register for the next window.
  if (stage.transform || !stage.hasColumns() || stage.unrolled.empty() || !load || !canSplit(stage) ||
      2 * stage.extent(stage.unrolled) >= target.vectorRegisters)
    return;
  int position = stage.inner.back();
  int64_t block = evenBlock(stage.extent(position), MaxBlockedTaps);
  if (block == 1 || !stepInTaps(stage, *load, position, stage.unrolled.back()))
    return;
  if (block < stage.extent(position))
    stage.inner.push_back(splitVariable(stage, position, block));
  stage.lanes = std::min(stage.lanes, target.lanes());
}

/// Unrolls a map over the phases of strided padding, in each of which it is known what is there, or over those of its
/// stores, which then are whole vectors.
static void unrollPhases(Stage &stage) {
  constexpr int64_t MaxCopies = 4;
  if (stage.kind != Stage::Map || !stage.hasColumns())
    return;
  if (stage.rows.size() > 1 && stage.fillsGaps(stage.rows.back())) {
    stage.unrolled = {stage.rows.pop_back_val()};
    return;
  }
  auto decidesMask = [&](int row) {
    return llvm::any_of(stage.exprs, [&](const Expr &expr) {
      return expr.kind == Expr::Inside && expr.limit == 1 && expr.variables == only(row);
    });
  };
  for (size_t position = stage.rows.size(); position-- > 1;)
    if (int row = stage.rows[position];
        decidesMask(row) && stage.extent(stage.unrolled) * stage.extent(row) <= MaxCopies) {
      stage.unrolled.insert(stage.unrolled.begin(), row);
      stage.rows.erase(stage.rows.begin() + position);
    }
}

/// A long reduction of several vectors of columns would go through memory once for each, with gaps.
static void chooseSweep(Stage &stage) {
  constexpr int64_t MinBytes = 64 << 10, SweepBytes = 8 << 10, MaxTotalBytes = 128 << 10, TermsPerTotal = 6;
  int64_t rowBytes = stage.columnCount() * sizeof(float),
          totals = stage.accumulators.size() * stage.extent(stage.unrolled);
  if (stage.kind != Stage::Reduce || stage.transform || stage.columnCount() <= stage.lanes ||
      1.0 * stage.extent(stage.inner) * rowBytes < MinBytes || totals * rowBytes > MaxTotalBytes ||
      llvm::any_of(stage.accumulators, [](const Accumulator &sum) { return sum.dtype != DType::Float; }))
    return;
  int64_t terms = std::max(TermsPerTotal * totals, SweepBytes / rowBytes);
  for (size_t level = stage.inner.size(); level--;) {
    int64_t extent = stage.extent(stage.inner[level]);
    if (extent >= 2 * terms || (level > 0 && extent >= terms)) {
      stage.sweep = Sweep{level, static_cast<int64_t>(llvm::divideCeil(extent, extent / terms))};
      return;
    }
    terms = llvm::divideCeil(terms, extent);
  }
}

void reuseLoads(Stage &stage, const Target &target) {
  unrollRows(stage, target);
  blockTerms(stage, target);
  blockWindows(stage, target);
  unrollPhases(stage);
  chooseSweep(stage);
}

} // namespace gradus
