#include "interpreter/cpu/Region.h"

#include "interpreter/cpu/Blocking.h"
#include "interpreter/cpu/Team.h"
#include "ir/Evaluate.h"
#include "passes/kernels/Fuse.h"
#include "passes/kernels/Legalize.h"

#include <bit>

namespace gradus {
namespace {

using runtime::Address;

KernelProfile describe(const Plan &plan, const Launch &launch) {
  const Stage &stage = launch.stage;
  KernelProfile profile{.location = launch.kernel->location, .scope = launch.kernel->scope};
  if (launch.exchange >= 0) {
    profile.name = describeExchange(plan, launch);
    return profile;
  }
  int64_t columns = stage.hasColumns() ? stage.extent(stage.panels) * stage.extent(stage.vector) : 1;
  columns *= stage.extent(stage.unrolled);
  bool isProduct = stage.kind == Stage::Reduce && stage.accumulators[0].factor >= 0;
  profile.name = gradus::format("{0} {1}x{2}", isProduct ? "product" : nameOf(stage.kind), stage.rowCount(), columns);
  if (!stage.inner.empty())
    profile.name += gradus::format("x{0}", stage.extent(stage.inner));
  if (isProduct)
    profile.flops = 2.0 * stage.rowCount() * columns * stage.extent(stage.inner);
  return profile;
}

Address addressOf(const Buffer &buffer, int64_t offset = 0, int64_t parts = 1, int64_t pieces = 1) {
  auto number = static_cast<int32_t>(buffer.offset);
  switch (buffer.place) {
  case Buffer::Captured: return {Address::Captured, number, offset};
  case Buffer::Result: return {Address::Result, number, offset};
  case Buffer::Arena: return {Address::Arena, 0, buffer.offset + offset};
  case Buffer::Share: return {Address::Share, 0, buffer.offset + offset, buffer.bytes / parts};
  case Buffer::Replica: return {Address::Share, 0, buffer.offset + offset};
  case Buffer::Chunk: return {Address::Chunk, 0, buffer.offset + offset, buffer.bytes / parts};
  case Buffer::Piece: return {Address::Piece, 0, buffer.offset + offset, buffer.bytes / parts / pieces};
  }
  llvm_unreachable("every place is listed");
}

runtime::Sort tabulateSort(const Stage &stage, TableWriter &tables) {
  const Store &store = stage.stores[0];
  const Expr &load = stage.exprs[store.value];
  auto loopOf = [&](int variable) {
    return runtime::Loop{stage.extent(variable), load.index.factorOf(variable), store.index.factorOf(variable)};
  };
  return {.rows = tables.add(llvm::to_vector(llvm::map_range(llvm::reverse(stage.rows), loopOf))),
          .axis = loopOf(stage.inner[0]),
          .keySlot = load.source,
          .orderSlot = store.slot,
          .isFloating = load.dtype == DType::Double,
          .isDescending = stage.descending};
}

runtime::Call tabulateCall(const Plan &plan, int number, int64_t parts, int64_t pieces, TableWriter &tables,
                           function_ref<int32_t(const Stage &)> numberOf) {
  const Launch &launch = plan.launches[number];
  const Stage &stage = launch.stage;
  SmallVector<Address, 8> slots;
  for (auto [slot, buffer] : llvm::zip(stage.slots, launch.buffers))
    slots.push_back(addressOf(plan.buffers[buffer], slot.offset * byteSize(slot.dtype), parts, pieces));
  runtime::Call call{.launch = number,
                     .slots = tables.add(slots),
                     .unitsPerPiece = stage.sharedCount() / parts / pieces,
                     .columnCount = stage.columnCount(),
                     .columnStep = static_cast<int32_t>(stage.columnStep()),
                     .hasRows = !stage.rows.empty()};
  if (stage.kind == Stage::Sort)
    call.sort = tables.add(ArrayRef(tabulateSort(stage, tables)));
  else
    call.kernel = launch.exchange < 0 ? numberOf(stage) : runtime::Call::Exchange;
  return call;
}

} // namespace

void formRegions(Graph &graph, const Target &target, StateLayouts &layouts) {
  throwIf(decomposeFor(graph, target));
  throwIf(chooseLayouts(graph, target, layouts));
  throwIf(fuse(graph, layouts));
}

runtime::Region tabulate(const Plan &plan, TableWriter &tables, function_ref<int32_t(const Stage &)> numberOf) {
  runtime::Region region{.localBytes = plan.localBytes, .threads = 1};
  std::vector<runtime::Group> groups;
  for (const Group &group : plan.groups) {
    SmallVector<runtime::Strip, 1> strips;
    for (const Strip &strip : group.strips) {
      SmallVector<runtime::Call, 4> calls;
      for (int number : group.launchesOf(strip)) {
        calls.push_back(tabulateCall(plan, number, group.parts, strip.pieces, tables, numberOf));
        region.maxSlots = std::max<uint32_t>(region.maxSlots, calls.back().slots.size);
      }
      strips.push_back({tables.add(calls), strip.pieces, strip.step});
    }
    groups.push_back({tables.add(strips), group.parts, group.chunk, group.rowThreads, group.columnThreads,
                      group.needsBarrier, group.isGuarded, group.isReplicated});
    region.threads = std::max(region.threads, group.threads());
  }
  region.groups = tables.add(groups);

  SmallVector<Address> reports;
  for (const Plan::Check &check : plan.checks)
    reports.push_back(addressOf(plan.buffers[check.report]));
  region.reports = tables.add(reports);
  SmallVector<runtime::Copy, 4> copies;
  for (auto [from, to] : plan.copies)
    copies.push_back({addressOf(plan.buffers[from]), addressOf(plan.buffers[to]), plan.buffers[from].bytes});
  region.copies = tables.add(copies);
  return region;
}

void WorkspaceSize::include(const Plan &plan) {
  // Neighbouring threads' scratch is a page apart, beyond the reach of the processor's prefetching.
  constexpr int64_t Page = 4096;
  int64_t kernelScratch = 0;
  for (const Launch &launch : plan.launches)
    kernelScratch = std::max(kernelScratch, scratchBytes(launch.stage));
  arena = std::max<int64_t>(arena, llvm::alignTo(plan.arenaBytes, Page));
  scratchPerThread = std::max<int64_t>(scratchPerThread, llvm::alignTo(plan.localBytes + kernelScratch, Page) + Page);
  for (const Group &group : plan.groups)
    threads = std::max(threads, group.threads());
}

SmallVector<const Stage *> Region::stagesToCompile() const {
  SmallVector<const Stage *> stages;
  for (const Launch &launch : plan.launches)
    if (launch.stage.kind != Stage::Sort && launch.exchange < 0 && !launch.isIdle())
      stages.push_back(&launch.stage);
  return stages;
}

void Region::prepare(const KernelLibrary &library, const Workspace &workspace, Profiler *times,
                     bool flushesSubnormals) {
  TableWriter tables;
  runtime::Region table = tabulate(plan, tables, [&](const Stage &stage) { return library.numberOf(stage); });
  RegionImage image{std::move(tables).take(), table};
  for (const Plan::Check &check : plan.checks)
    image.checks.push_back(
        {check.node->location, check.node->stringAttribute("message").str(), check.node->output()->type.dtype()});
  image.capturedCount = std::ranges::count(plan.buffers, Buffer::Captured, &Buffer::place);
  load(std::move(image), library, workspace, flushesSubnormals);
  profiler = times;
  if (!plan.exchanges.empty())
    frame.exchanger = &exchanger.emplace(plan, workspace.arena, *workspace.ranks);
  if (!profiler)
    return;
  frame.stopwatch = this;
  profiles.resize(plan.launches.size());
  for (const Group &group : plan.groups)
    for (int launch : group.launches)
      profiles[launch] = profiler->add(describe(plan, plan.launches[launch]));
  if (table.threads > 1)
    waitProfile = profiler->add({.name = "wait for threads"});
}

void RegionRunner::load(RegionImage image, const KernelLibrary &library, const Workspace &workspace,
                        bool flushesSubnormals) {
  loaded = std::move(image);
  memory = workspace.memory;
  frame = {.tables = {loaded.tables.data()},
           .kernels = library.kernels().data(),
           .arena = workspace.arena,
           .scratch = workspace.scratch,
           .scratchPerThread = workspace.scratchPerThread,
           .flushesSubnormals = flushesSubnormals};
}

void RegionRunner::run(Team &team, unsigned threads, ArrayRef<std::byte *> captured, ArrayRef<std::byte *> results) {
  runtime::refresh(frame.captured, captured.data());
  runtime::refresh(frame.results, results.data());
  const runtime::Region &table = loaded.region;
  runtime::FailedCheck failure;
  threads = std::min(threads, table.threads);
  team.lend(threads, [&](runtime::Team &lent) { failure = runtime::run(table, frame, lent, threads); });
  if (exchanger)
    exchanger->requireIntact();
  if (!failure)
    return;
  const auto &[location, message, dtype] = loaded.checks[failure.number];
  Scalar offender = isFloating(dtype) ? Scalar(std::bit_cast<double>(failure.offender)) : Scalar(failure.offender);
  throw failedCheck(location, message, offender.to(dtype));
}

} // namespace gradus
