#include "passes/kernels/Plan.h"

#include "passes/kernels/Allocate.h"
#include "passes/kernels/Arrange.h"
#include "passes/kernels/Chunks.h"
#include "passes/kernels/Fuse.h"
#include "passes/kernels/Lower.h"
#include "passes/kernels/Messages.h"
#include "passes/kernels/Nesting.h"
#include "passes/kernels/Parallelism.h"
#include "passes/kernels/Schedule.h"
#include "passes/kernels/SharedPacking.h"
#include "passes/kernels/Streams.h"

#include <cmath>

namespace gradus {
namespace {

class Planner {
public:
  Planner(const Node &region, const Target &target, const StateLayouts &state)
      : region(region), body(*region.blocks()[0]), target(target), state(state) {}

  Plan run() {
    for (const Node &node : body.nodes())
      if (node.primitive() == Primitive::Write)
        destinations[node.input(1)] = node.input(0);
    // Launches are copied, not moved, when the list grows.
    plan.launches.reserve(2 * body.nodes().size());
    for (auto [number, value] : llvm::enumerate(region.capturedValues()))
      addBuffer(*value, Buffer::Captured, number);
    for (auto [number, value] : llvm::enumerate(body.results()))
      addBuffer(*value, Buffer::Result, number);
    Messages messages(plan, body);
    messages.addBuffers(ownLayouts);
    for (const Node &node : body.nodes())
      if (node.primitive() == Primitive::Write)
        blockGradients(*node.input(0), *node.input(1)->node());
    for (const Node &node : llvm::reverse(body.nodes()))
      if (node.primitive() == Primitive::Kernel && node.outputs().size() == 1)
        nestParts(node);

    for (const Node &node : body.nodes())
      if (node.primitive() == Primitive::Kernel && !messages.addLaunches(node))
        addKernel(node);
    for (const Value *packed : sharePacking(plan, body.graph()))
      addBuffer(*packed, Buffer::Arena, 0);
    findAccesses();
    findDependences();
    messages.order([&](int later, int earlier) { order.require(later, earlier); });
    order.setChecks(checkLaunches);
    for (const Node &node : body.nodes())
      if (node.primitive() == Primitive::Write)
        placeWrite(*node.input(0), *node.input(1));
    for (Launch &launch : plan.launches)
      for (const Slot &slot : launch.stage.slots)
        launch.buffers.push_back(slot.value ? plan.bufferOf[slot.value] : reports[launch.kernel]);
    schedule(plan, order, usefulThreads());
    chooseChunks(plan, target.chunkBytes);
    allocate(plan);
    chooseStreams(plan);
    messages.appendToArena();
    return std::move(plan);
  }

private:
  unsigned usefulThreads() const {
    double cycles = 0;
    for (const Launch &launch : plan.launches)
      cycles += launch.stage.cycles;
    return static_cast<unsigned>(std::clamp(cycles / target.cyclesPerThread, 1.0, 1.0 * target.threads));
  }

  Layout layoutOf(const Value &value) const {
    if (const Value *destination = destinations.lookup(&value))
      return layoutOf(*destination);
    if (auto found = ownLayouts.find(&value); found != ownLayouts.end())
      return found->second;
    bool isGraphInput = !value.node() && !value.block()->parent();
    auto stored = isGraphInput ? state.find(value.name) : state.end();
    if (stored != state.end())
      return *stored->second;
    return {value.block() == &body ? stridesOf(value) : rowMajorStrides(value.type.sizes())};
  }

  void addBuffer(const Value &value, Buffer::Place place, int64_t offset) {
    if (plan.bufferOf.try_emplace(&value, plan.buffers.size()).second)
      plan.buffers.push_back({place, offset, layoutOf(value).span(value.type.sizes()) * byteSize(value.type.dtype())});
  }

  void nestParts(const Node &kernel) {
    const Value &whole = *kernel.output();
    if (destinations.contains(&whole))
      return;
    addBuffer(whole, Buffer::Arena, 0);
    int buffer = plan.bufferOf[&whole];
    for (NestedPart &part : findNestedParts(
             kernel, layoutOf(whole), plan.buffers[buffer].place == Buffer::Result && !ownLayouts.contains(&whole)))
      if (!destinations.contains(part.part) && plan.bufferOf.try_emplace(part.part, buffer).second)
        ownLayouts[part.part] = std::move(part.layout);
  }

  /// A gradient that waits for its update lies in its weight's blocks, so that one thread sums a block and updates it.
  void blockGradients(const Value &weight, const Node &update) {
    Layout blocks = layoutOf(weight);
    if (!blocks.block)
      return;
    for (const Value *operand : update.capturedValues()) {
      if (operand->block() != &body || plan.bufferOf.contains(operand) || destinations.contains(operand) ||
          llvm::none_of(operand->node()->blocks()[0]->nodes(),
                        [](const Node &node) { return node.primitive() == Primitive::Contract; }))
        continue;
      Ints sizes(operand->type.sizes()), order = orderOf(sizes, stridesOf(*operand));
      llvm::stable_sort(order, [&](int64_t a, int64_t b) { return sizes[a] == 1 && sizes[b] > 1; });
      if (product(sizes) == product(weight.type.sizes()) &&
          sizes[order.back()] == weight.type.sizes()[blocks.blockAxis])
        ownLayouts[operand] = blockedLayout(sizes, order, blocks.block);
    }
  }

  void addKernel(const Node &kernel) {
    for (const Value *output : kernel.outputs())
      addBuffer(*output, Buffer::Arena, 0);
    if (!kernel.outputs().empty() && product(kernel.output()->type.sizes()) == 0)
      return;
    try {
      for (Stage &stage : lowerKernel(kernel, [&](const Value &value) { return layoutOf(value); })) {
        arrange(stage, target);
        plan.launches.push_back({std::move(stage), &kernel});
      }
    } catch (Diagnostic &failure) {
      failure.note(kernel.location, "in the kernel that computes this");
      throw;
    }
  }

  void findAccesses() {
    for (auto [number, launch] : llvm::enumerate(plan.launches)) {
      if (launch.stage.kind == Stage::Check) {
        reports[launch.kernel] = plan.buffers.size();
        plan.checks.push_back({&launch.kernel->blocks()[0]->nodes().back(), reports[launch.kernel]});
        plan.buffers.push_back({.bytes = 2 * sizeof(int64_t)});
        checkLaunches.push_back(number);
      }
      for (const Slot &slot : launch.stage.slots)
        if (slot.value)
          (slot.isWritten ? writers : readers)[slot.value].push_back(number);
    }
  }

  void findDependences() {
    for (auto [number, launch] : llvm::enumerate(plan.launches)) {
      // A kernel's stages keep their order, so to wait for the last is to wait for all.
      if (number && plan.launches[number - 1].kernel == launch.kernel)
        order.require(number, number - 1);
      for (const Slot &slot : launch.stage.slots)
        if (!slot.isWritten && !writers[slot.value].empty())
          order.require(number, writers[slot.value].back());
    }
  }

  /// Computes a new value straight into the state if every check and every reader of the old value can come first.
  void placeWrite(const Value &input, const Value &value) {
    // A copy of so little costs less than the constraint on the order.
    constexpr int64_t MinInPlaceBytes = 64;
    if (writers[&value].empty())
      return;
    int first = writers[&value].front(), from = plan.bufferOf[&value], to = plan.bufferOf[&input];
    const Stage &stage = plan.launches[first].stage;
    auto holds = [&](const Value &wanted) { return [&](int slot) { return stage.slots[slot].value == &wanted; }; };
    if (plan.buffers[from].bytes < MinInPlaceBytes || !stage.readsInPlace(holds(input), holds(value)) ||
        !order.canGuard(first, readers[&input])) {
      plan.copies.push_back({from, to});
      return;
    }
    order.guard(first, readers[&input]);
    plan.bufferOf[&value] = to;
  }

  const Node &region;
  const Block &body;
  const Target &target;
  const StateLayouts &state;
  Plan plan;
  llvm::DenseMap<const Value *, const Value *> destinations;
  /// Those that strides cannot state.
  llvm::DenseMap<const Value *, Layout> ownLayouts;
  llvm::DenseMap<const Value *, SmallVector<int, 2>> readers, writers;
  llvm::DenseMap<const Node *, int> reports;
  SmallVector<int> checkLaunches;
  Precedence order;
};

std::string describe(const Buffer &buffer) {
  if (buffer.place == Buffer::Captured || buffer.place == Buffer::Result)
    return buffer.place == Buffer::Result ? "result" : "in place";
  return gradus::format("{0}+{1}", buffer.place == Buffer::Arena ? "arena" : "scratch", buffer.offset);
}

void annotate(Node &region, const Plan &plan, unsigned threads) {
  region.setAttribute("arena", Scalar(plan.arenaBytes));
  region.setAttribute("scratch", Scalar(plan.localBytes));
  if (threads > 1) {
    Parallelism parallelism = estimateParallelism(plan, threads);
    region.setAttribute("speedup", Scalar(std::round(10 * parallelism.speedup) / 10));
    region.setAttribute("spread", Scalar(std::round(100 * parallelism.spread) / 100));
  }
  for (auto [number, bucket] : llvm::enumerate(formBuckets(*region.blocks()[0])))
    for (const Node *kernel : bucket.kernels)
      kernel->output()->node()->setAttribute("bucket", Scalar(static_cast<int64_t>(number)));
  llvm::DenseMap<const Node *, int64_t> groups;
  for (auto [number, group] : llvm::enumerate(plan.groups))
    for (int launch : group.launches)
      if (!plan.launches[launch].isFinish)
        groups[plan.launches[launch].kernel] = number;
  for (Node &kernel : region.blocks()[0]->nodes()) {
    if (!groups.contains(&kernel))
      continue;
    Literal::Sequence memory;
    for (const Value *output : kernel.outputs())
      memory.items.emplace_back(describe(plan.buffers[plan.bufferOf.lookup(output)]));
    kernel.setAttribute("group", Scalar(groups[&kernel]));
    kernel.setAttribute("memory", std::move(memory));
  }
}

} // namespace

Plan planRegion(const Node &region, const Target &target, const StateLayouts &state) {
  return Planner(region, target, state).run();
}

Error planMemory(Graph &graph, const Target &target, const StateLayouts &state) {
  return guarded([&] {
    graph.body().walk([&](Node &node) {
      if (isRegion(node))
        annotate(node, planRegion(node, target, state), target.threads);
    });
  });
}

} // namespace gradus
