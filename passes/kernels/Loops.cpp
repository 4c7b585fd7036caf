#include "passes/kernels/Loops.h"

#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/MathExtras.h"

namespace gradus {

static void forEachIndex(Stage &stage, function_ref<void(Index &)> visit) {
  for (Atom &atom : stage.atoms)
    visit(atom.dividend);
  for (Expr &expr : stage.exprs)
    visit(expr.index);
  for (Store &store : stage.stores)
    visit(store.index);
}

static bool tryMerge(Stage &stage, int outer, int inner) {
  bool isContiguous = true;
  forEachIndex(stage, [&](Index &index) {
    isContiguous &= index.factorOf(outer) == llvm::checkedMul(stage.extent(inner), index.factorOf(inner));
  });
  if (!isContiguous)
    return false;
  forEachIndex(stage, [&](Index &index) { index.drop(outer); });
  stage.atoms[inner].range.high = stage.extent(outer) * stage.extent(inner) - 1;
  stage.atoms[outer].range.high = 0;
  for (Atom &atom : stage.atoms)
    atom.variables &= ~only(outer);
  for (Expr &expr : stage.exprs) {
    expr.variables &= ~only(outer);
    expr.straying |= expr.straying & only(outer) ? only(inner) : 0;
  }
  return true;
}

static void mergeLoops(Stage &stage, SmallVector<int> &loops, bool keepOrder) {
  for (size_t outer = 0; outer < loops.size(); ++outer)
    for (size_t inner = 0; inner < loops.size(); ++inner)
      if ((keepOrder ? inner == outer + 1 : inner != outer) && tryMerge(stage, loops[outer], loops[inner])) {
        loops.erase(loops.begin() + outer);
        return mergeLoops(stage, loops, keepOrder);
      }
}

bool canSplit(const Stage &stage) { return stage.atoms.size() < llvm::Log2_64(Accumulated); }

int splitVariable(Stage &stage, int row, int64_t block) {
  int within = stage.atoms.size();
  stage.atoms.push_back({.range = {0, block - 1}, .variables = only(within)});
  stage.atoms[row].range.high = stage.extent(row) / block - 1;
  forEachIndex(stage, [&](Index &index) {
    index = index + (Index::of(row) * (block - 1) + Index::of(within)) * index.factorOf(row);
  });
  auto extend = [&](Variables &variables) { variables |= variables & only(row) ? only(within) : 0; };
  for (Atom &atom : stage.atoms)
    if (atom.kind != Atom::Variable)
      extend(atom.variables);
  for (Expr &expr : stage.exprs)
    extend(expr.variables);
  return within;
}

void sortByStride(SmallVector<int> &loops, const Index &index) {
  llvm::stable_sort(loops, [&](int a, int b) { return std::abs(index.factorOf(a)) > std::abs(index.factorOf(b)); });
}

void moveToBack(SmallVector<int> &loops, int variable) {
  llvm::erase(loops, variable);
  loops.push_back(variable);
}

const Expr *mainLoad(const Stage &stage) {
  const Expr *best = nullptr;
  for (const Expr &expr : stage.exprs)
    if (expr.kind == Expr::Load && (!best || expr.index.terms().size() > best->index.terms().size()))
      best = &expr;
  return best;
}

void orderLoops(Stage &stage) {
  mergeLoops(stage, stage.rows, false);
  if (!stage.stores.empty())
    sortByStride(stage.rows, stage.stores[0].index);
  if (stage.transform)
    return;
  mergeLoops(stage, stage.inner, stage.kind != Stage::Reduce);
  if (stage.kind == Stage::Reduce && mainLoad(stage))
    sortByStride(stage.inner, mainLoad(stage)->index);
}

} // namespace gradus
