#include "interpreter/reference/Walker.h"

#include "interpreter/reference/TaskPool.h"
#include "ir/Evaluate.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/ScopeExit.h"

namespace gradus {
namespace {

/// A read of a slot. The last one takes the tensor out, so that a kernel may overwrite it.
struct Read {
  unsigned slot;
  bool isLast = false;
};

struct Routine;

struct Step {
  const Node *node;
  Walker::Runner runner;
  /// The node's inputs; with a runner or for a task, all that it captures.
  SmallVector<Read, 3> reads;
  SmallVector<unsigned, 1> outputs;
  /// Slots that nothing reads after this step.
  SmallVector<unsigned, 1> releases;
  std::vector<Routine> blocks;
};

/// A block with its values numbered. A task's block has a frame of its own, and its inputs are what it captures.
struct Routine {
  SmallVector<unsigned> inputs;
  std::vector<Step> steps;
  SmallVector<Read> results;
  unsigned frameSize = 0;
};

class Planner {
public:
  explicit Planner(const Walker::Options &options) : options(options) {}

  Routine planFrame(const Block &block, ArrayRef<Value *> inputs) {
    Routine routine = plan(block, inputs);
    routine.frameSize = slots.size();
    return routine;
  }

private:
  unsigned slotOf(const Value *value) { return slots.try_emplace(value, slots.size()).first->second; }

  Routine plan(const Block &block, ArrayRef<Value *> inputs) {
    // Going backwards, the first read that is met is the last to happen.
    llvm::DenseSet<const Value *> readLater;
    llvm::DenseSet<const Value *> ownInputs(inputs.begin(), inputs.end());
    auto diesHere = [&](const Value *value) {
      return (value->block() == &block || ownInputs.contains(value)) && readLater.insert(value).second;
    };
    auto planReads = [&](ArrayRef<Value *> values, auto &reads) {
      reads.resize(values.size());
      for (size_t i = values.size(); i-- > 0;)
        reads[i] = {slotOf(values[i]), diesHere(values[i])};
    };

    Routine routine;
    planReads(block.results(), routine.results);
    for (const Node &node : llvm::reverse(block.nodes())) {
      Step step{&node, options.runnerFor ? options.runnerFor(node) : Walker::Runner()};
      for (const Value *output : node.outputs()) {
        step.outputs.push_back(slotOf(output));
        if (diesHere(output))
          step.releases.push_back(slotOf(output));
      }
      if (step.runner || node.primitive() == Primitive::Task) {
        SmallVector<Value *> captured = node.capturedValues(&captures);
        planReads(captured, step.reads);
        if (!step.runner)
          step.blocks.push_back(Planner(options).planFrame(*node.blocks()[0], captured));
      } else {
        for (const Block *child : node.blocks())
          step.blocks.push_back(plan(*child, child->inputs()));
        if (!node.blocks().empty())
          for (const Value *value : node.capturedValues(&captures))
            if (diesHere(value))
              step.releases.push_back(slotOf(value));
        planReads(node.inputs(), step.reads);
      }
      routine.steps.push_back(std::move(step));
    }
    std::reverse(routine.steps.begin(), routine.steps.end());
    for (const Value *input : inputs)
      routine.inputs.push_back(slotOf(input));
    return routine;
  }

  const Walker::Options &options;
  llvm::DenseMap<const Value *, unsigned> slots;
  KnownCaptures captures;
};

struct Task;

/// A tensor, or an output of a task.
struct Slot {
  Tensor tensor;
  std::shared_ptr<Task> task;
};
using Slots = SmallVector<Slot, 3>;

struct Task {
  explicit Task(std::function<Slots()> work) : job([this, work = std::move(work)] { results = work(); }) {}

  /// Each waiter throws a copy of the failure, to which it may add notes, and which its own thread frees.
  void wait() {
    try {
      job.wait();
    } catch (const Diagnostic &shared) {
      throw Diagnostic(shared);
    }
  }

  Job job;
  Slots results;
};

class Frame {
public:
  Frame(const Routine &routine, TaskPool *pool) : slots(routine.frameSize), pool(pool) {}

  Slots run(const Routine &routine, Slots inputs) {
    for (auto [slot, input] : llvm::zip_equal(routine.inputs, inputs))
      slots[slot] = std::move(input);
    // No task outlives its block, even after a failure. One that nobody waits for can still fail the run.
    std::vector<std::shared_ptr<Task>> tasks;
    auto finishTasks = llvm::make_scope_exit([&] {
      for (const auto &task : tasks)
        task->job.finish();
    });
    for (const Step &step : routine.steps) {
      Slots outputs = execute(step, read(step.reads), tasks);
      for (auto [slot, output] : llvm::zip(step.outputs, outputs))
        slots[slot] = std::move(output);
      for (unsigned slot : step.releases)
        slots[slot] = {};
    }
    for (const auto &task : tasks)
      task->wait();
    return read(routine.results);
  }

  std::vector<std::pair<unsigned, Tensor>> writes;

private:
  Slots read(ArrayRef<Read> reads) {
    Slots values;
    for (auto [slot, isLast] : reads)
      values.push_back(isLast ? std::exchange(slots[slot], {}) : slots[slot]);
    return values;
  }

  Slots execute(const Step &step, Slots operands, std::vector<std::shared_ptr<Task>> &tasks) {
    const Node &node = *step.node;
    if (step.runner)
      return runKernel(step, std::move(operands));
    switch (node.primitive()) {
    case Primitive::If: return run(step.blocks[isTrue(operands[0]) ? 0 : 1], {});
    case Primitive::Kernel: return run(step.blocks[0], {});
    case Primitive::Loop: return runLoop(step.blocks[0], std::move(operands));
    case Primitive::Task:
      tasks.push_back(startTask(step.blocks[0], std::move(operands)));
      return Slots(step.outputs.size(), {Tensor(), tasks.back()});
    case Primitive::Wait:
      if (!operands[0].task)
        return operands;
      operands[0].task->wait();
      return {operands[0].task->results[node.input(0)->index()]};
    case Primitive::Write:
      if (operands[0].tensor.sizes() != operands[1].tensor.sizes())
        throw Diagnostic(node.location,
                         gradus::format("cannot store a tensor of sizes {0} in an input of sizes {1}",
                                        toString(operands[1].tensor.sizes()), toString(operands[0].tensor.sizes())));
      writes.emplace_back(node.input(0)->index(), std::move(operands[1].tensor));
      return {};
    default: return runKernel(step, std::move(operands));
    }
  }

  static bool isTrue(const Slot &condition) { return condition.tensor.get(0).toBool(); }

  static Slots runKernel(const Step &step, Slots operands) {
    SmallVector<Tensor, 3> tensors, results(step.outputs.size());
    for (Slot &operand : operands)
      tensors.push_back(std::exchange(operand.tensor, {}));
    if (step.runner)
      step.runner(tensors, results);
    else
      results = {evaluate(*step.node, tensors)};
    Slots outputs;
    for (Tensor &result : results)
      outputs.push_back({std::move(result)});
    return outputs;
  }

  /// After the trip count, the operands are laid out as the body's results are: a condition, then the carried values.
  Slots runLoop(const Routine &body, Slots state) {
    int64_t maxTrips = state[0].tensor.get(0).toInt();
    state.erase(state.begin());
    for (int64_t trip = 0; trip < maxTrips && isTrue(state[0]); ++trip) {
      state[0] = {Tensor::full(DType::Long, {}, trip)};
      state = run(body, std::move(state));
    }
    state.erase(state.begin());
    return state;
  }

  std::shared_ptr<Task> startTask(const Routine &body, Slots captured) {
    auto task = std::make_shared<Task>([&body, tasks = pool, inputs = std::move(captured)]() mutable {
      return Frame(body, tasks).run(body, std::move(inputs));
    });
    if (pool && pool->hasWorkers())
      pool->launch([task] { task->job.run(); });
    else
      task->wait();
    return task;
  }

  std::vector<Slot> slots;
  TaskPool *pool;
};

} // namespace

struct Walker::Plan {
  Routine body;
  TaskPool *tasks;
};

Walker::Walker(const Graph &graph, Options options)
    : plan(new Plan{Planner(options).planFrame(graph.body(), graph.body().inputs()), options.tasks}) {}

Walker::~Walker() = default;

Walker::Outcome Walker::run(ArrayRef<Tensor> inputs) const {
  Slots arguments;
  for (const Tensor &input : inputs)
    arguments.push_back({input});
  Frame frame(plan->body, plan->tasks);
  Outcome outcome;
  for (Slot &result : frame.run(plan->body, std::move(arguments)))
    outcome.results.push_back(std::move(result.tensor));
  outcome.writes = std::move(frame.writes);
  return outcome;
}

} // namespace gradus
