#include "passes/kernels/SharedPacking.h"

#include "llvm/ADT/MapVector.h"

#include <map>

namespace gradus {
namespace {

const Expr &sourceOf(const Stage &product) { return *product.loadUnder(product.accumulators[0].factor); }

/// Whether the second operand gains from packing, comes from outside the region, and is the same for every row.
bool packsWeight(const Stage &stage, const Node &kernel) {
  if (!stage.tile)
    return false;
  const Expr &source = sourceOf(stage);
  bool hasGaps = source.index.factorOf(stage.inner.back()) > stage.tileWidth();
  return (stage.tile->isPacked || hasGaps) && stage.slots[source.source].value->block() != kernel.parent() &&
         llvm::all_of(source.index.terms(), [&](Index::Term term) {
           return stage.atoms[term.atom].kind == Atom::Variable && !llvm::is_contained(stage.rows, term.atom);
         });
}

/// The product with nothing left but its second operand.
Stage packingOf(const Stage &product) {
  Stage pack{.kind = Stage::Pack,
             .panels = product.panels,
             .inner = product.inner,
             .vector = product.vector,
             .lanes = product.lanes,
             .tile = product.tile};
  pack.tile->height = pack.tile->matrixPairs = 0;
  pack.tile->isPacked = true;
  for (auto [number, atom] : llvm::enumerate(product.atoms))
    if (atom.kind == Atom::Variable)
      pack.atoms.push_back(llvm::is_contained(product.rows, static_cast<int>(number)) ? Atom() : atom);
  pack.slots.push_back(product.slots[sourceOf(product).source]);
  pack.slots[0].localParts = 1;
  for (auto [isNeeded, expr] : llvm::zip(product.cone({product.accumulators[0].factor}), product.exprs))
    if (isNeeded) {
      Expr &copy = pack.exprs.emplace_back(expr);
      copy.source = expr.kind == Expr::Load ? 0 : -1;
      llvm::transform(copy.operands, copy.operands.begin(), [&](int) { return pack.exprs.size() - 2; });
    }
  int last = pack.exprs.size() - 1;
  pack.accumulators.push_back({Combine::Add, product.accumulators[0].dtype, last, last});
  pack.cycles = 4.0 * pack.columnCount() * pack.tile->vectors * pack.extent(pack.inner);
  return pack;
}

bool isWorthSharing(const Plan &plan, ArrayRef<size_t> users) {
  // A larger weight is shared out by columns, so that each part is packed once anyway.
  constexpr int64_t MaxBytes = 1 << 20, MinRows = 256, ManyUsers = 12;
  const Stage &first = plan.launches[users[0]].stage;
  if (!first.tile->isPacked)
    return users.size() >= ManyUsers;
  return users.size() > 1 || (first.rowCount() >= MinRows && first.columnCount() * packedPanelBytes(first) <= MaxBytes);
}

} // namespace

int64_t packedPanelBytes(const Stage &product) {
  int64_t bytes = product.tileWidth() * byteSize(product.accumulators[0].dtype);
  for (int variable : product.inner)
    bytes *= product.packedRows(variable, product.extent(variable));
  return bytes;
}

SmallVector<const Value *> sharePacking(Plan &plan, Graph &graph) {
  using Key = std::tuple<const Value *, int64_t, std::string>;
  llvm::MapVector<Key, SmallVector<size_t>, std::map<Key, unsigned>> usersByPacking;
  for (auto [number, launch] : llvm::enumerate(plan.launches))
    if (packsWeight(launch.stage, *launch.kernel)) {
      Stage pack = packingOf(launch.stage);
      usersByPacking[{pack.slots[0].value, pack.slots[0].offset, gradus::format("{0}", pack)}].push_back(number);
    }

  plan.temporaries = std::make_unique<Block>(graph);
  std::vector<Launch> packs;
  for (const auto &[key, users] : usersByPacking) {
    if (!isWorthSharing(plan, users))
      continue;
    const Launch &first = plan.launches[users[0]];
    Stage &pack = packs.emplace_back(Launch{packingOf(first.stage), first.kernel}).stage;
    int64_t bytes = pack.columnCount() * packedPanelBytes(pack);
    Slot packed{plan.temporaries->addInput(Type::tensor(DType::Byte, {bytes})), DType::Byte, bytes};
    for (auto [turn, user] : llvm::enumerate(users)) {
      Stage &product = plan.launches[user].stage;
      product.tile->isPacked = true;
      // Each starts with the panels that the one before has left in the cache.
      product.descending = packed.isHuge() && turn % 2;
      product.tile->packedSlot = product.slots.size();
      product.slots.push_back(packed);
    }
    packed.isWritten = true;
    pack.tile->packedSlot = pack.slots.size();
    pack.slots.push_back(packed);
  }
  plan.launches.insert(plan.launches.begin(), packs.begin(), packs.end());
  return SmallVector<const Value *>(plan.temporaries->inputs());
}

} // namespace gradus
