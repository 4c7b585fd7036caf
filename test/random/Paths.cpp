#include "test/random/Paths.h"

#include "interpreter/cpu/Blocking.h"
#include "passes/kernels/NodeKinds.h"
#include "passes/kernels/Plan.h"

namespace gradus::test {
namespace {

template <auto Holds> bool anyStage(const Plan &plan) {
  return llvm::any_of(plan.launches, [](const Launch &launch) { return Holds(launch.stage); });
}
template <auto Holds> bool anyProduct(const Plan &plan) {
  return anyStage<[](const Stage &stage) { return stage.tile && stage.kind == Stage::Reduce && Holds(stage); }>(plan);
}
template <auto Holds> bool anyGroup(const Plan &plan) { return llvm::any_of(plan.groups, Holds); }
template <Stage::Kind Kind> bool hasKind(const Plan &plan) {
  return anyStage<[](const Stage &stage) { return stage.kind == Kind; }>(plan);
}
template <Buffer::Place Place> bool hasPartOfBuffer(const Plan &plan) {
  return llvm::any_of(plan.buffers,
                      [](const Buffer &buffer) { return buffer.place == Place && buffer.heldBytes < buffer.bytes; });
}

template <Stage::Kind Kind> bool writesInPlace(const Plan &plan) {
  return llvm::any_of(plan.launches, [&](const Launch &launch) {
    return launch.stage.kind == Kind && llvm::any_of(launch.stage.stores, [&](const Store &store) {
             return plan.buffers[launch.buffers[store.slot]].place == Buffer::Captured;
           });
  });
}

template <Primitive Whole> bool computesInto(const Plan &plan) {
  return llvm::any_of(plan.launches, [](const Launch &launch) {
    return launch.isIdle() && launch.kernel->blocks()[0]->nodes().back().primitive() == Whole;
  });
}

/// The parts' sums come straight from another kernel, which a user's sums never do: a reshape lies between.
bool addsPartialSums(const Plan &plan) {
  auto isPartial = [](const Value &value) {
    const Node *kernel = value.node();
    if (!kernel || kernel->primitive() != Primitive::Kernel)
      return false;
    Primitive last = kernel->blocks()[0]->results()[value.index()]->primitive();
    return last == Primitive::Contract || last == Primitive::Reduce;
  };
  return llvm::any_of(plan.launches, [&](const Launch &launch) {
    return llvm::any_of(launch.kernel->blocks()[0]->nodes(), [&](const Node &node) {
      return node.primitive() == Primitive::Reduce && isPartial(*node.input(0));
    });
  });
}

bool usesWinograd(const Plan &plan) {
  return llvm::any_of(plan.launches, [](const Launch &launch) {
    return llvm::any_of(launch.kernel->blocks()[0]->nodes(), isTransform);
  });
}

constexpr Path Paths[] = {
    {"tiled product", anyProduct<[](const Stage &) { return true; }>},
    {"product over several loops", anyProduct<[](const Stage &s) { return s.inner.size() > 1; }>},
    {"product in blocks of terms", anyProduct<[](const Stage &s) { return Blocking(s).hasSeveralBlocks; }>},
    {"shallow product of many results",
     anyProduct<[](const Stage &s) { return s.extent(s.inner) <= 160 && s.rowCount() * s.extent(s.vector) >= 4096; }>},
    {"packed product", anyProduct<[](const Stage &s) { return s.tile->isPacked; }>},
    {"packing shared by products", hasKind<Stage::Pack>},
    {"pairs of bfloat16", anyProduct<[](const Stage &s) { return s.tile->paired >= 0; }>},
    {"matrix unit", anyProduct<[](const Stage &s) { return s.tile->matrixPairs > 0; }>},
    {"Winograd's convolution", usesWinograd},
    {"reduction in parts", addsPartialSums},
    {"reduction across lanes", anyStage<[](const Stage &s) { return s.vector >= 0 && !s.hasColumns(); }>},
    {"several reductions in one loop", anyStage<[](const Stage &s) { return s.accumulators.size() > 1; }>},
    {"reduction that sweeps its columns", anyStage<[](const Stage &s) { return s.sweep.has_value(); }>},
    {"long reduction of unrolled rows",
     anyStage<[](const Stage &s) { return !s.unrolled.empty() && s.extent(s.inner) >= 64; }>},
    {"neighbouring windows at once",
     anyStage<[](const Stage &s) { return !s.unrolled.empty() && s.kind == Stage::Reduce && s.extent(s.inner) < 64; }>},
    {"map of unrolled phases", anyStage<[](const Stage &s) { return !s.unrolled.empty() && s.kind == Stage::Map; }>},
    {"transposing map", anyStage<[](const Stage &s) { return s.transposed >= 0; }>},
    {"scan", hasKind<Stage::Scan>},
    {"sort", hasKind<Stage::Sort>},
    {"part computed into a concatenation", computesInto<Primitive::Concat>},
    {"view computed into a result", computesInto<Primitive::Copy>},
    {"map into the state", writesInPlace<Stage::Map>},
    {"reduction into the state", writesInPlace<Stage::Reduce>},
    {"sparse update", writesInPlace<Stage::Scatter>},
    {"copy into the state", [](const Plan &plan) { return !plan.copies.empty(); }},
    {"writes that wait for a check",
     [](const Plan &plan) {
       return !plan.checks.empty() && anyGroup<[](const Group &g) { return g.isGuarded; }>(plan);
     }},
    {"group in chunks", anyGroup<[](const Group &g) { return g.launches.size() > 1 && g.chunk < g.share(); }>},
    {"buffer of one chunk", hasPartOfBuffer<Buffer::Chunk>},
    {"buffer of one step of a strip", hasPartOfBuffer<Buffer::Piece>},
    {"buffer that each thread makes",
     [](const Plan &plan) {
       return llvm::is_contained(llvm::map_range(plan.buffers, std::mem_fn(&Buffer::place)), Buffer::Replica);
     }},
    {"buffer of one thread's share", hasPartOfBuffer<Buffer::Share>},
    {"five threads at work", anyGroup<[](const Group &g) { return g.threads() == 5; }>},
    {"threads across columns", anyGroup<[](const Group &g) { return g.columnThreads > 1; }>},
};

} // namespace

ArrayRef<Path> allPaths() { return Paths; }

PathSet pathsOf(const Plan &plan) {
  PathSet taken;
  for (auto [number, path] : llvm::enumerate(Paths))
    taken[number] = path.isTakenBy(plan);
  return taken;
}

} // namespace gradus::test
