#include "passes/kernels/Transposition.h"

#include "passes/kernels/Loops.h"

#include "llvm/ADT/SetVector.h"

namespace gradus {
namespace {

/// Whether the lanes lie side by side, or at least as close as the stores' do.
bool runsAlong(const Stage &stage, const Index &index, int variable) {
  std::optional<int64_t> stride = stage.strideOf(index, variable);
  return stride == 0 || stride == 1 ||
         (stride > 1 && stride <= MaxShuffledStride && stride == stage.strideOf(stage.stores[0].index, variable));
}

/// The one expression that has all the loads which do not run along `stored`, and only such as run along `loaded`;
/// -1 if there is none.
int findTransposedValue(const Stage &stage, int loaded, int stored) {
  std::vector<bool> isOfLoaded, isOfStored;
  llvm::SmallSetVector<int, 2> crossing;
  auto cross = [&](int expr) {
    if (isOfLoaded[expr] && !isOfStored[expr])
      crossing.insert(expr);
  };
  for (const Expr &expr : stage.exprs) {
    auto fits = [&](const std::vector<bool> &earlier, int variable) {
      return runsAlong(stage, expr.index, variable) &&
             llvm::all_of(expr.operands, [&](int operand) { return earlier[operand]; });
    };
    isOfLoaded.push_back(fits(isOfLoaded, loaded));
    isOfStored.push_back(fits(isOfStored, stored));
    if (!isOfLoaded.back() && !runsAlong(stage, expr.index, stored))
      return -1;
    if (!isOfLoaded.back())
      llvm::for_each(expr.operands, cross);
  }
  llvm::for_each(stage.storedRoots(), cross);
  return crossing.size() == 1 ? crossing[0] : -1;
}

} // namespace

bool tryTranspose(Stage &stage, const Target &target) {
  if (stage.kind != Stage::Map || stage.rows.size() < 2)
    return false;
  // The phases of a stride are too few for the lanes.
  int64_t minSide = target.lanes() / 4;
  int stored = stage.rows.end()[stage.extent(stage.rows.back()) < minSide ? -2 : -1];
  const auto across = llvm::find_if(
      stage.exprs, [&](const Expr &expr) { return expr.kind == Expr::Load && !runsAlong(stage, expr.index, stored); });
  if (across == stage.exprs.end())
    return false;
  const auto *loaded = llvm::find_if(stage.rows, [&](int row) { return stage.strideOf(across->index, row) == 1; });
  if (loaded == stage.rows.end() || std::min(stage.extent(*loaded), stage.extent(stored)) < minSide ||
      llvm::any_of(stage.stores, [&](const Store &store) { return !runsAlong(stage, store.index, stored); }))
    return false;
  int value = findTransposedValue(stage, *loaded, stored);
  if (value < 0 || byteSize(computeType(stage.exprs[value].dtype)) != 4)
    return false;
  stage.transposedValue = value;
  stage.transposed = *loaded;
  stage.cycles = stage.rowCount() * (4 + 0.5 * stage.exprs.size()) / target.lanes();
  stage.vector = stored;
  llvm::erase(stage.rows, stored);
  stage.lanes = target.lanes();
  moveToBack(stage.rows, stage.transposed);
  return true;
}

} // namespace gradus
