#include "passes/kernels/Stage.h"

#include "ir/Operator.h"

#include "llvm/Support/MathExtras.h"

namespace gradus {

int64_t Stage::extent(ArrayRef<int> variables) const {
  int64_t count = 1;
  for (int variable : variables)
    count *= extent(variable);
  return count;
}

Interval Stage::rangeOf(const Index &index) const {
  // Terms that cancel, as a remainder's do, give bounds far beyond any value that the index takes.
  constexpr __int128 Farthest = int64_t{1} << 62;
  __int128 low = index.constant, high = low;
  for (auto [atom, factor] : index.terms()) {
    __int128 a = __int128{factor} * atoms[atom].range.low, b = __int128{factor} * atoms[atom].range.high;
    low += std::min(a, b);
    high += std::max(a, b);
  }
  return {static_cast<int64_t>(std::max(low, -Farthest)), static_cast<int64_t>(std::min(high, Farthest))};
}

Variables Stage::variablesOf(const Index &index) const {
  Variables all = 0;
  for (Index::Term term : index.terms())
    all |= atoms[term.atom].variables;
  return all;
}

std::optional<int64_t> Stage::strideOf(const Index &index, int variable) const {
  for (Index::Term term : index.terms())
    if (term.atom != variable && atoms[term.atom].variables & only(variable))
      return std::nullopt;
  return index.factorOf(variable);
}

bool Stage::looksUp(const Index &index, Variables variables) const {
  return llvm::any_of(index.terms(), [&](Index::Term term) {
    return atoms[term.atom].kind == Atom::Data && atoms[term.atom].variables & variables;
  });
}

const Expr *Stage::loadUnder(int expr) const {
  while (exprs[expr].primitive == Primitive::Convert)
    expr = exprs[expr].operands[0];
  return exprs[expr].kind == Expr::Load ? &exprs[expr] : nullptr;
}

bool Stage::readsInPlace(function_ref<bool(int slot)> isOld, function_ref<bool(int slot)> isFresh) const {
  const auto *store = llvm::find_if(stores, [&](const Store &other) { return isFresh(other.slot); });
  return llvm::all_of(exprs, [&](const Expr &expr) {
    if (expr.kind != Expr::Load || !isOld(expr.source))
      return true;
    return (kind == Map || kind == Reduce) && transposed < 0 && isSamePlace(expr, *store);
  });
}

std::vector<bool> Stage::cone(ArrayRef<int> roots) const {
  std::vector<bool> marked(exprs.size());
  for (int root : roots)
    marked[root] = true;
  auto markSources = [&](auto &self, const Index &index) -> void {
    for (Index::Term term : index.terms()) {
      if (atoms[term.atom].kind == Atom::Data)
        marked[atoms[term.atom].source] = true;
      self(self, atoms[term.atom].dividend);
    }
  };
  for (size_t expr = exprs.size(); expr--;)
    if (marked[expr]) {
      for (int operand : exprs[expr].operands)
        marked[operand] = true;
      markSources(markSources, exprs[expr].index);
    }
  return marked;
}

SmallVector<int> Stage::accumulatedRoots() const {
  SmallVector<int> roots;
  for (const Accumulator &accumulator : accumulators) {
    roots.push_back(accumulator.term);
    if (accumulator.factor >= 0)
      roots.push_back(accumulator.factor);
  }
  return roots;
}

SmallVector<int> Stage::storedRoots() const {
  if (kind == Check)
    return {condition};
  return llvm::to_vector(llvm::map_range(stores, [](const Store &store) { return store.value; }));
}

SmallVector<int> Stage::allRoots() const {
  SmallVector<int> roots = accumulatedRoots();
  roots.append(storedRoots());
  return roots;
}

SmallVector<SlotAccess> Stage::accesses(ArrayRef<int> roots) const {
  SmallVector<SlotAccess> all;
  for (const Store &store : stores)
    all.push_back({store.slot, &store.index});
  for (auto [isNeeded, expr] : llvm::zip(cone(roots), exprs))
    if (isNeeded && expr.kind == Expr::Load)
      all.push_back({expr.source, &expr.index});
  return all;
}

bool Stage::fillsGaps(int variable) const {
  return kind == Map && hasColumns() && extent(variable) <= MaxShuffledStride &&
         llvm::all_of(stores, [&](const Store &store) {
           return strideOf(store.index, variable) == 1 && strideOf(store.index, vector) == extent(variable);
         });
}

int64_t Stage::sharingRows() const {
  int64_t count = 1;
  for (int row : llvm::reverse(rows)) {
    if (exprs[accumulators[0].factor].variables & only(row))
      break;
    count *= extent(row);
  }
  return count;
}

int64_t Stage::packedRows(int variable, int64_t count) const {
  return variable == tile->paired ? llvm::alignTo(count, tile->pairedMultiple) / 2 : count;
}

int64_t Stage::columnCount() const {
  if (tile)
    return extent(panels) * llvm::divideCeil(extent(vector), tileWidth());
  return hasColumns() ? extent(vector) : 1;
}

unsigned Stage::usefulThreads(unsigned available) const {
  // Below this, handing work and its data to another core costs more than it saves.
  constexpr double MinCyclesPerThread = 3000;
  return static_cast<unsigned>(std::clamp(cycles / MinCyclesPerThread, 1.0, 1.0 * available));
}

static raw_ostream &operator<<(raw_ostream &out, const Index &index) {
  for (auto [atom, factor] : index.terms())
    out << factor << "*i" << atom << " + ";
  return out << index.constant;
}

static void printList(raw_ostream &out, StringRef title, ArrayRef<int> items) {
  out << ' ' << title << '(';
  llvm::interleaveComma(items, out);
  out << ')';
}

static void printExpr(raw_ostream &out, const Expr &expr) {
  switch (expr.kind) {
  case Expr::Constant: out << expr.value; return;
  case Expr::Load: out << 's' << expr.source << '[' << expr.index << ']'; break;
  case Expr::Position: out << expr.index; return;
  case Expr::Inside: out << "0 <= " << expr.index << " < " << expr.limit; return;
  case Expr::Apply: out << operatorOf(expr.primitive).name(); break;
  case Expr::Accumulator: out << 'a' << expr.source; return;
  }
  printList(out, "", expr.operands);
}

StringRef nameOf(Stage::Kind kind) {
  constexpr StringRef Names[] = {"map", "reduce", "scan", "scatter", "check", "sort", "pack"};
  return Names[kind];
}

raw_ostream &operator<<(raw_ostream &out, const Stage &stage) {
  out << nameOf(stage.kind) << ' ' << nameOf(stage.combine) << (stage.descending ? " descending" : "")
      << (stage.hasOwners ? " by owners" : "");
  printList(out, "rows", stage.rows);
  printList(out, "panels", stage.panels);
  printList(out, "unrolled", stage.unrolled);
  printList(out, "inner", stage.inner);
  printList(out, "vector", {stage.vector, static_cast<int>(stage.lanes), stage.transposed, stage.transposedValue});
  if (stage.tile)
    out << " tile " << stage.tile->height << 'x' << stage.tile->vectors << " paired " << stage.tile->paired << " to "
        << stage.tile->pairedMultiple << " by " << stage.tile->matrixPairs
        << (stage.tile->isPacked ? " packed " : " direct ") << stage.tile->packedSlot
        << (stage.tile->streamsTerms ? " streaming" : "");
  if (stage.sweep)
    out << " sweep " << stage.sweep->level << " by " << stage.sweep->step;
  if (stage.transform) {
    for (double entry : stage.transform->matrix)
      out << ' ' << Scalar(entry);
    out << " noise " << Scalar(stage.transform->noise);
  }
  if (stage.kind == Stage::Check)
    printList(out, "checks", {stage.condition, stage.offender});
  for (auto [number, slot] : llvm::enumerate(stage.slots))
    out << "\n  s" << number << ": " << slot.dtype
        << (slot.isHuge()    ? " huge"
            : slot.isLarge() ? " large"
                             : "")
        << (slot.bypassesCache ? " uncached" : "")
        << (slot.readAhead ? gradus::format(" ahead {0} of {1}", slot.readAhead, slot.span) : "");
  for (auto [number, atom] : llvm::enumerate(stage.atoms)) {
    out << "\n  i" << number << " in [" << atom.range.low << ", " << atom.range.high << ']';
    if (atom.kind == Atom::Quotient)
      out << " = (" << atom.dividend << ") / " << atom.divisor;
    if (atom.kind == Atom::Data)
      out << " = e" << atom.source;
  }
  for (auto [number, expr] : llvm::enumerate(stage.exprs))
    printExpr(out << "\n  e" << number << ": " << expr.dtype << " = ", expr);
  for (auto [number, sum] : llvm::enumerate(stage.accumulators))
    printList(out << "\n  a" << number << ": " << sum.dtype << " =", nameOf(sum.combine), {sum.term, sum.factor});
  for (const Store &store : stage.stores)
    out << "\n  s" << store.slot << '[' << store.index << "] = e" << store.value;
  return out << '\n';
}

} // namespace gradus
