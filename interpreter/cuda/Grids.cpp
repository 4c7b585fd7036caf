#include "interpreter/cuda/Grids.h"

#include <bit>

namespace gradus::cuda {
namespace {

/// About what keeps a large GPU busy. It is no property of the device, so that sums have one order on all of them.
constexpr int64_t EnoughThreads = 1 << 17;

int64_t powerOfTwoUpTo(int64_t limit) { return std::bit_floor<uint64_t>(std::max<int64_t>(limit, 1)); }

SmallVector<const Expr *> loadsUnder(const Stage &stage, ArrayRef<int> roots) {
  SmallVector<const Expr *> loads;
  for (auto [expr, isRead] : llvm::zip(stage.exprs, stage.cone(roots)))
    if (isRead && expr.kind == Expr::Load)
      loads.push_back(&expr);
  return loads;
}

/// Several elements at once only where every access along the last of `loops` is a broadcast or a whole aligned vector.
int64_t chooseLanes(const Stage &stage, ArrayRef<int> loops, ArrayRef<int> roots, ArrayRef<Store> stores) {
  constexpr int64_t Lanes = 4, MaxExprs = 128;
  if (stage.extent(loops) < BlockThreads || stage.extent(loops.back()) % Lanes || stage.exprs.size() > MaxExprs)
    return 1;
  int variable = loops.back();
  auto isVector = [&](int slot, const Index &index) {
    return stage.strideOf(index, variable) == 1 && (index.constant + stage.slots[slot].offset) % Lanes == 0 &&
           llvm::all_of(index.terms(),
                        [&](Index::Term term) { return term.atom == variable || term.factor % Lanes == 0; });
  };
  auto fits = [&](const Expr *load) {
    return !(load->variables & only(variable)) || (load->operands.empty() && isVector(load->source, load->index));
  };
  return llvm::all_of(loadsUnder(stage, roots), fits) &&
                 llvm::all_of(stores, [&](const Store &store) { return isVector(store.slot, store.index); })
             ? Lanes
             : 1;
}

void mapReduction(Grid &grid) {
  constexpr int64_t MinSharedTerms = 16;
  const Stage &stage = grid.stage;
  int64_t rows = stage.rowCount(), terms = stage.extent(stage.inner);
  if (terms < MinSharedTerms)
    return;
  auto scatteredLoads = [&](int variable) {
    return llvm::count_if(loadsUnder(stage, stage.accumulatedRoots()), [&](const Expr *load) {
      return std::abs(stage.strideOf(load->index, variable).value_or(2)) > 1;
    });
  };
  grid.membersAreAdjacent = rows == 1 || scatteredLoads(stage.inner.back()) <= scatteredLoads(stage.rows.back());
  // Coalescing takes a warp along whichever loop is contiguous.
  int64_t most = std::max(EnoughThreads / rows, WarpThreads);
  if (grid.membersAreAdjacent)
    grid.lanes = chooseLanes(stage, stage.inner, stage.accumulatedRoots(), {});
  else
    most = std::min(EnoughThreads / rows, BlockThreads / std::min<int64_t>(std::bit_ceil<uint64_t>(rows), WarpThreads));
  grid.members = powerOfTwoUpTo(std::min({most, BlockThreads, terms / grid.lanes / 2}));
}

/// Every member reads all of a row's indices, and applies in order the updates to the destinations that it owns.
void mapScatter(Grid &grid) {
  constexpr int64_t MinUpdatesPerMember = 4;
  const Stage &stage = grid.stage;
  for (Index::Term term : stage.stores[0].index.terms())
    if (const Atom &atom = stage.atoms[term.atom]; atom.kind == Atom::Data)
      grid.members = powerOfTwoUpTo(std::min(
          {EnoughThreads / stage.rowCount(), atom.range.high + 1, stage.extent(stage.inner) / MinUpdatesPerMember}));
}

void addJob(Plan &plan, const Node &kernel, Grid grid) {
  const Stage &stage = grid.stage;
  // Leaves room for the other grids of a kernel.
  constexpr int64_t MaxBlocks = 1 << 25;
  if (grid.blocks() >= MaxBlocks)
    throw Diagnostic(kernel.location, "this operation is too large for the cuda backend: it needs 2^33 threads");
  SmallVector<Access> accesses(stage.slots.size());
  auto use = [&](int slot, bool isWritten) {
    accesses[slot] = {grid.buffers[slot], stage.slots[slot].offset * byteSize(stage.slots[slot].dtype), isWritten};
  };
  SmallVector<int> roots = stage.allRoots();
  for (const Store &store : stage.stores) {
    use(store.slot, true);
    for (Index::Term term : store.index.terms())
      if (stage.atoms[term.atom].kind == Atom::Data)
        roots.push_back(stage.atoms[term.atom].source);
  }
  if (stage.kind == Stage::Check)
    roots.push_back(stage.offender);
  if (stage.kind == Stage::Check || grid.runLength > 1)
    use(stage.slots.size() - 1, stage.kind == Stage::Check);
  for (const Expr *load : loadsUnder(stage, roots))
    use(load->source, false);
  plan.jobs.push_back({&kernel, std::move(grid), std::move(accesses)});
}

/// Where a reduction has too few rows to fill the device, adds a job that reduces parts of each, and leaves `grid` to
/// combine the parts.
void splitReduction(Plan &plan, const Node &kernel, Grid &grid) {
  constexpr int64_t MinTripsPerPart = 8, MinParts = 4;
  Stage &stage = grid.stage;
  int part = stage.atoms.size();
  int64_t parts = std::min(stage.extent(stage.inner) / (grid.members * grid.lanes * MinTripsPerPart),
                           EnoughThreads / grid.threads());
  if (parts < MinParts || part >= std::countr_zero(Accumulated))
    return;
  stage.atoms.push_back({.range = {0, parts - 1}, .variables = only(part)});
  SmallVector<int> rows = stage.rows;
  rows.insert(rows.begin(), part);
  Index position = densePosition(stage, rows);
  int firstSlot = stage.slots.size();
  for (const Accumulator &accumulator : stage.accumulators)
    addTemporary(plan, grid, accumulator.dtype, stage.extent(rows));

  Grid partial = grid;
  partial.part = part;
  partial.stage.rows = rows;
  partial.stage.stores.clear();
  for (int number = 0; number < stage.accumulators.size(); ++number) {
    Accumulator &accumulator = stage.accumulators[number];
    partial.stage.stores.push_back({firstSlot + number, position, static_cast<int>(stage.exprs.size())});
    partial.stage.exprs.push_back(
        {.kind = Expr::Accumulator, .dtype = accumulator.dtype, .source = number, .variables = Accumulated});
    accumulator.term = stage.exprs.size();
    accumulator.factor = -1;
    stage.exprs.push_back(loadOf(stage, firstSlot + number, position));
  }
  addJob(plan, kernel, std::move(partial));
  stage.inner = {part};
  grid.lanes = grid.members = 1;
  mapReduction(grid);
}

/// A merge sort, with a job for each doubling of the ordered runs.
void addSort(Plan &plan, const Node &kernel, Grid grid) {
  int64_t length = grid.stage.extent(grid.stage.inner);
  int result = grid.stage.stores[0].slot, finalBuffer = grid.buffers[result];
  grid.stage.slots.push_back(Slot(grid.stage.slots[result]));
  grid.buffers.push_back(-1);
  for (grid.runLength = 1; grid.runLength < length; grid.runLength *= 2) {
    grid.buffers[result] =
        2 * grid.runLength >= length ? finalBuffer : plan.addBuffer({.bytes = plan.buffers[finalBuffer].bytes});
    addJob(plan, kernel, grid);
    grid.buffers.back() = grid.buffers[result];
  }
}

} // namespace

int64_t Grid::threads() const {
  if (stage.kind == Stage::Sort)
    return stage.rowCount() * stage.extent(stage.inner);
  return stage.kind == Stage::Map ? stage.rowCount() / lanes : stage.rowCount() * members;
}

void addGrids(Plan &plan, const Node &kernel, Grid grid) {
  const Stage &stage = grid.stage;
  switch (stage.kind) {
  case Stage::Map: grid.lanes = chooseLanes(stage, stage.rows, stage.storedRoots(), stage.stores); break;
  case Stage::Reduce:
    mapReduction(grid);
    splitReduction(plan, kernel, grid);
    break;
  case Stage::Scatter: mapScatter(grid); break;
  case Stage::Sort: return addSort(plan, kernel, std::move(grid));
  default: break;
  }
  addJob(plan, kernel, std::move(grid));
}

Grid copyGrid(const Type &type, int from, int to) {
  Grid grid{.buffers = {from, to}};
  Stage &stage = grid.stage;
  stage.atoms.push_back({.range = {0, product(type.sizes()) - 1}, .variables = only(0)});
  stage.rows = {0};
  stage.slots.assign(2, {.dtype = type.dtype()});
  stage.exprs.push_back(loadOf(stage, 0, Index::of(0)));
  stage.stores.push_back({1, Index::of(0), 0});
  return grid;
}

int addTemporary(Plan &plan, Grid &grid, DType dtype, int64_t elements) {
  grid.buffers.push_back(plan.addBuffer({.bytes = elements * byteSize(dtype)}));
  grid.stage.slots.push_back({.dtype = dtype, .span = elements});
  return grid.buffers.size() - 1;
}

Index densePosition(const Stage &stage, ArrayRef<int> variables) {
  Index position;
  for (int variable : variables)
    position = position * stage.extent(variable) + Index::of(variable);
  return position;
}

Expr loadOf(const Stage &stage, int slot, const Index &index) {
  return {.kind = Expr::Load,
          .dtype = stage.slots[slot].dtype,
          .index = index,
          .source = slot,
          .variables = stage.variablesOf(index)};
}

} // namespace gradus::cuda
