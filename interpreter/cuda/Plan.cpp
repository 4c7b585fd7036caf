#include "interpreter/cuda/Plan.h"

#include "interpreter/cuda/Grids.h"
#include "interpreter/cuda/Products.h"
#include "ir/ops/training/Collectives.h"
#include "passes/kernels/Buckets.h"
#include "passes/kernels/Leases.h"
#include "passes/kernels/Lower.h"
#include "passes/kernels/Precedence.h"
#include "passes/step/StepEditor.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/MapVector.h"

#include <map>
#include <set>

namespace gradus::cuda {
namespace {

class Planner {
public:
  Planner(const Node &region, const State &state, ArrayRef<KeptCall> calls, SupportTest isSupported)
      : body(*region.blocks()[0]), calls(calls), isSupported(isSupported) {
    dense.insert(body.results().begin(), body.results().end());
    body.walk([&](const Node &node) {
      if (node.primitive() == Primitive::Write || asCallResult(node) || isCollective(node))
        dense.insert(node.inputs().begin(), node.inputs().end());
      if (asCallResult(node) || isCollective(node))
        dense.insert(node.parent()->parent()->output());
    });
    for (const Value *value : region.capturedValues()) {
      bool isKept = !value->node() && !value->block()->parent() && state.contains(value->name);
      addBuffer(*value, isKept ? Buffer::Kept : value->constantTensor() ? Buffer::Constant : Buffer::Input);
    }
    for (const Value *value : body.results())
      plan.results.push_back(addBuffer(*value, Buffer::Output));
  }

  Plan run(bool mergesGrids) {
    for (const Node &node : body.nodes())
      if (node.primitive() == Primitive::Kernel)
        addKernel(node);
    findDependences();
    joinChecks();
    for (const Node &node : body.nodes())
      if (node.primitive() == Primitive::Write && product(node.input(0)->type.sizes()) > 0)
        placeWrite(node);
    for (int job : order())
      addToSteps(job, mergesGrids);
    allocate();
    return std::move(plan);
  }

private:
  /// A GPU has no use for the gaps that keep a processor's cache sets apart.
  Layout layoutOf(const Value &value) const {
    Ints sizes(value.type.sizes());
    if (value.block() != &body)
      return {rowMajorStrides(sizes)};
    const Node *collective = collectiveOf(*value.node());
    Ints order = collective ? orderOf(collective->input(0)->type.sizes(), stridesOf(*collective->input(0)))
                            : orderOf(sizes, stridesOf(value));
    int64_t axis = innermostAxis(sizes, denseStrides(sizes, order));
    if (isFloating(value.type.dtype()) && axis >= 0 && !dense.contains(&value))
      sizes[axis] = paddedRow(sizes[axis]);
    return {denseStrides(sizes, order)};
  }

  int addBuffer(const Value &value, Buffer::Place place) {
    auto [entry, isNew] = bufferOf.try_emplace(&value, plan.buffers.size());
    if (isNew)
      plan.addBuffer({place, layoutOf(value).span(value.type.sizes()) * byteSize(value.type.dtype()), &value});
    return entry->second;
  }

  void addKernel(const Node &kernel) {
    for (const Value *output : kernel.outputs())
      addBuffer(*output, Buffer::Arena);
    for (BucketEvent event : events.lookup(&kernel))
      addExchange(event);
    if (collectiveOf(kernel))
      return;
    if (!kernel.outputs().empty() && product(kernel.output()->type.sizes()) == 0)
      return;
    const Node &last = kernel.blocks()[0]->nodes().back();
    if (std::optional<CallResult> result = asCallResult(last))
      return addCallResult(kernel, last, *result);
    for (Stage &stage : lowerKernel(kernel, [&](const Value &value) { return layoutOf(value); })) {
      Grid grid{std::move(stage)};
      for (const Slot &slot : grid.stage.slots)
        grid.buffers.push_back(slot.value ? bufferOf[slot.value] : addCheck(last));
      if (!addProduct(plan, kernel, grid, isSupported))
        addGrids(plan, kernel, std::move(grid));
    }
  }

  /// The first result adds the job. Each later one that is read takes the place of a temporary.
  void addCallResult(const Node &kernel, const Node &node, CallResult result) {
    const KeptCall &call = calls[result.call];
    if (result.position == 0) {
      jobOfCall[result.call] = plan.jobs.size();
      Job &job = plan.jobs.emplace_back(Job{&kernel, call.work});
      for (const Value *operand : node.inputs())
        job.accesses.push_back({bufferOf[operand]});
      for (int64_t bytes : call.resultBytes)
        job.accesses.push_back({plan.addBuffer({.bytes = bytes}), 0, true});
    }
    SmallVector<Access> &accesses = plan.jobs[jobOfCall[result.call]].accesses;
    accesses[accesses.size() - call.resultBytes.size() + result.position].buffer = bufferOf[kernel.output()];
  }

  /// The finish accesses the operands too, which keeps their memory until then.
  void addExchange(BucketEvent event) {
    const Bucket &bucket = buckets[event.bucket];
    Exchange exchange{event.bucket, event.isFinish, bucket.isGather, bucket.dtype};
    SmallVector<Access> accesses;
    for (const Node *member : bucket.kernels) {
      int sent = bufferOf[collectiveOf(*member)->input(0)];
      exchange.bytes.push_back(plan.buffers[sent].bytes);
      accesses.append({{sent}, {bufferOf[member->output()], 0, true}});
    }
    int job = plan.jobs.size();
    plan.jobs.push_back({bucket.kernels.back(), exchange, accesses});
    if (!starts.empty())
      precedence.require(job, event.isFinish ? starts[event.bucket] : starts.back());
    if (!event.isFinish)
      starts.push_back(job);
  }

  int addCheck(const Node &check) {
    checkJobs.push_back(plan.jobs.size());
    plan.checks.push_back({&check, plan.addBuffer({Buffer::Output, 2 * sizeof(int64_t)})});
    return plan.checks.back().report;
  }

  /// The parts of a concatenation write different elements, so only a scatter follows another writer.
  void findDependences() {
    for (auto [number, job] : llvm::enumerate(plan.jobs))
      for (const Access &access : job.accesses) {
        if (access.buffer < 0)
          continue;
        if (!access.isWritten || (job.grid() && job.grid()->stage.kind == Stage::Scatter))
          for (int writer : writers[access.buffer])
            precedence.require(number, writer);
        (access.isWritten ? writers : readers)[access.buffer].push_back(number);
      }
  }

  /// Writes wait for the checks by way of a job without work. Putting the checks in a row would take a launch for each.
  void joinChecks() {
    if (checkJobs.empty())
      return;
    afterChecks = plan.jobs.size();
    plan.jobs.emplace_back();
    for (int check : checkJobs)
      precedence.require(afterChecks, check);
    precedence.setChecks(afterChecks);
  }

  /// Whether a job can be guarded, and reads `old` only at the place where the same thread then stores to `fresh`.
  static bool canOverwrite(const Job &job, int old, int fresh) {
    auto holds = [&](int buffer) { return [&job, buffer](int slot) { return job.accesses[slot].buffer == buffer; }; };
    return job.grid() && job.grid()->stage.readsInPlace(holds(old), holds(fresh));
  }

  /// Computes a new value straight into the state if every check and every reader of the old value can come first.
  /// Else a copy follows them.
  void placeWrite(const Node &write) {
    int old = bufferOf[write.input(0)], fresh = bufferOf[write.input(1)];
    SmallVector<int> before = readers[old], changers = writers[fresh];
    bool canAllOverwrite = llvm::all_of(changers, [&](int job) { return canOverwrite(plan.jobs[job], old, fresh); });
    bool isReadByOnePart = canAllOverwrite && changers.size() > 1 &&
                           plan.jobs[changers.back()].grid()->stage.kind != Stage::Scatter &&
                           llvm::any_of(changers, [&](int job) { return llvm::is_contained(before, job); });
    if (canAllOverwrite && !isReadByOnePart && precedence.canGuard(changers, before)) {
      destinations[fresh] = old;
    } else {
      llvm::append_range(before, changers);
      changers = {static_cast<int>(plan.jobs.size())};
      addGrids(plan, write, copyGrid(write.input(0)->type, fresh, old));
    }
    for (int job : changers) {
      plan.jobs[job].grid()->isGuarded = true;
      precedence.guard(job, before);
    }
  }

  /// The graph's order, but the update comes as late as possible and level by level. So the same stage of all
  /// parameters shares a kernel: first the overflow checks, then what decides on them, then the changes to the state.
  std::vector<int> order() {
    std::set<std::pair<int, int>> ready;
    std::vector<int> waiting, jobs, levels(plan.jobs.size());
    auto release = [&](int number) {
      const Job &job = plan.jobs[number];
      int delay = number != afterChecks;
      if (!delay || (job.grid() && (job.grid()->isGuarded || job.kernel->scope == UpdateScope))) {
        levels[number] = delay;
        for (int source : precedence.before(number))
          levels[number] = std::max(levels[number], levels[source] + delay);
      }
      ready.emplace(levels[number], number);
    };
    for (size_t job = 0; job < plan.jobs.size(); ++job)
      if (!waiting.emplace_back(precedence.before(job).size()))
        release(job);
    while (!ready.empty())
      for (int follower : precedence.after(jobs.emplace_back(ready.extract(ready.begin()).value().second)))
        if (--waiting[follower] == 0)
          release(follower);
    return jobs;
  }

  bool hasRoom(const Step &step, const Job &job) const {
    // A kernel's parameters fill at most 4 KiB.
    constexpr size_t MaxPointers = 500, MaxGrids = 64;
    size_t pointers = job.accesses.size();
    for (int other : step)
      pointers += plan.jobs[other].accesses.size();
    return job.grid() && plan.jobs[step.front()].grid() && pointers <= MaxPointers && step.size() < MaxGrids;
  }

  void addToSteps(int number, bool mergesGrids) {
    // Looking further back would keep results in memory for longer.
    constexpr int MaxStepsBack = 4;
    Job &job = plan.jobs[number];
    for (Access &access : job.accesses)
      if (auto found = destinations.find(access.buffer); found != destinations.end())
        access.buffer = found->second;
    int earliest = 0, end = plan.steps.size();
    for (int source : precedence.before(number))
      earliest = std::max(earliest, stepOf[source] + 1);
    // A scatter that is done in place need not copy its base first.
    bool isIdleCopy = job.grid() && job.grid()->stage.isPlainCopy() && job.accesses[0].buffer == job.accesses[1].buffer;
    if (isIdleCopy || number == afterChecks) {
      stepOf[number] = earliest - 1;
      return;
    }
    int step = mergesGrids ? std::max(earliest, end - MaxStepsBack) : end;
    while (step < end && !hasRoom(plan.steps[step], job))
      ++step;
    (step == end ? plan.steps.emplace_back() : plan.steps[step]).push_back(number);
    stepOf[number] = step;
  }

  /// An arena buffer has its memory from its first step through its last.
  void allocate() {
    auto sizeOf = [&](int buffer) -> int64_t { return llvm::alignTo(plan.buffers[buffer].bytes, BufferAlignment); };
    for (auto [number, buffer] : llvm::enumerate(plan.buffers))
      if (buffer.place != Buffer::Kept && buffer.place != Buffer::Arena)
        buffer.offset = std::exchange(plan.bytes[buffer.place], plan.bytes[buffer.place] + sizeOf(number));

    llvm::MapVector<int, Lease> leases;
    for (int step = 0; step < plan.steps.size(); ++step)
      for (int job : plan.steps[step])
        for (const Access &access : plan.jobs[job].accesses)
          if (int buffer = access.buffer; buffer >= 0 && plan.buffers[buffer].place == Buffer::Arena && sizeOf(buffer))
            leases.insert({buffer, {buffer, sizeOf(buffer), step}}).first->second.last = step;
    auto needs = llvm::make_second_range(leases);
    plan.bytes[Buffer::Arena] = assignOffsets(
        {needs.begin(), needs.end()}, [&](int buffer, int64_t offset) { plan.buffers[buffer].offset = offset; });
  }

  const Block &body;
  ArrayRef<KeptCall> calls;
  SupportTest isSupported;
  Plan plan;
  std::vector<Bucket> buckets = formBuckets(body);
  BucketEvents events = eventsOf(buckets);
  /// The job that starts each bucket.
  SmallVector<int> starts;
  /// The values that the host, the state or cuDNN sees, which have no gaps.
  llvm::DenseSet<const Value *> dense;
  llvm::DenseMap<const Value *, int> bufferOf;
  // By buffer.
  std::map<int, SmallVector<int>> readers, writers;
  std::map<int, int> destinations;
  Precedence precedence;
  // By job.
  std::map<int, int> stepOf;
  SmallVector<int> checkJobs;
  int afterChecks = -1;
  std::map<int, int> jobOfCall;
};

} // namespace

Plan planRegion(const Node &region, const State &state, ArrayRef<KeptCall> calls, SupportTest isSupported,
                bool mergesGrids) {
  return Planner(region, state, calls, isSupported).run(mergesGrids);
}

} // namespace gradus::cuda
