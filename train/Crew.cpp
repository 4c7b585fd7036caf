#include "train/Crew.h"

#include "ir/Memory.h"
#include "passes/ranks/ShareBatch.h"
#include "passes/step/Accumulate.h"

#include <thread>

namespace gradus {

static constexpr std::chrono::milliseconds TickPeriod{100};

/// What the workers share during one `runUntil`.
struct Crew::Shift {
  std::atomic<int64_t> next;
  int64_t end;
  const std::atomic<bool> &stopRequested;
  std::atomic<bool> isOver = false;
  /// Unlike `isOver`, this may hold on one rank only.
  std::atomic<bool> isCutShort = false;
};

static void shareOut(Graph &step, const StepShape &shape, const Dataset &data, State &state, const Ranks &ranks) {
  SharingOptions options{ranks.size()};
  for (const Value *input : step.body().inputs()) {
    const Column *column = state.contains(input->name) ? nullptr : data.column(input->name);
    if (column && column->hasRows())
      options.batch.push_back(input->name);
    // A graph that is a whole step may be saved between its micro-batches.
    if (shape.microBatch != MicroBatch::Any && StringRef(input->name).starts_with(GradientSumPrefix))
      options.terms.push_back(input->name);
  }
  throwIf(shareBatch(step, options));
  state.set(RankName, Tensor::full(DType::Long, {}, ranks.rank()));
}

/// Refuses too many workers at once, not after they have filled the memory one by one.
static void claimForOthers(ArrayRef<FedProgram> first, int64_t workers) {
  int64_t bytes = 0;
  for (const FedProgram &program : first)
    bytes += program.workspaceBytes();
  try {
    claimMemory((workers - 1) * bytes);
  } catch (Diagnostic &failure) {
    failure.note({}, gradus::format("each of the {0} Hogwild workers has intermediate results of its own", workers));
    throw;
  }
}

Crew::Crew(std::vector<StepGraph> steps, const StepPlan &plan, const Dataset &data, Backend &backend, State &state,
           unsigned hogwild, Ranks *ranks)
    : plan(plan), shapes(plan.shapes()), metricNames(commonMetrics(steps)), state(state), ranks(ranks),
      workers(std::max(hogwild, 1U)) {
  if (hogwild)
    counters = steps.front().outline.counters;
  if (ranks)
    for (auto [step, shape] : llvm::zip_equal(steps, shapes))
      step.edit([&, &shape = shape](Graph &graph) { shareOut(graph, shape, data, state, *ranks); });
  for (Worker &worker : workers) {
    worker.tally.sums.resize(1 + metricNames.size());
    for (auto [step, shape] : llvm::zip_equal(steps, shapes))
      worker.programs.emplace_back(&worker == &workers.back() ? std::move(step) : StepGraph(step), backend, state, data,
                                   plan.batches, rowsOfRank(shape.rows, ranks ? ranks->size() : 1), metricNames);
    if (&worker == &workers.front())
      claimForOthers(worker.programs, workers.size());
  }
}

Clock::time_point Crew::takeStep(Worker &worker, int64_t step) {
  Clock::time_point ready;
  for (int64_t number = step * plan.microBatches; number < (step + 1) * plan.microBatches; ++number) {
    Batch batch = plan.batches.batch(number);
    FedProgram &program = worker.programs[llvm::find(shapes, plan.shapeOf(number, batch)) - shapes.begin()];
    Clock::time_point asked = Clock::now();
    program.load(ranks ? batch.shareOf(ranks->rank(), rowsOfRank(batch.count, ranks->size())) : batch, step);
    ready = Clock::now();
    worker.stretch.dataSeconds += secondsOf(ready - asked);
    worker.stretch.samples += batch.count;

    worker.loaded.push_back({&program, step});
    if (!finishBatches(worker, std::max(program.queueLength(), 1U) - 1))
      break;
  }
  return ready;
}

bool Crew::finishBatches(Worker &worker, size_t left) {
  int64_t begun = worker.stretch.step;
  while (worker.loaded.size() > left) {
    auto [program, step] = worker.loaded.front();
    worker.loaded.erase(worker.loaded.begin());
    worker.stretch.step = step + 1;
    const StepReport &report = worker.stretch.last = program->run(worker.tally.sums, /*weight=*/1);
    ++worker.tally.batches;
    if (worker.tally.overflowed.empty() && !report.overflowed.empty())
      worker.tally.overflowed = report.overflowed;
    if (!report.divergence.empty()) {
      worker.loaded.clear();
      return false;
    }
  }
  worker.stretch.step = begun;
  return true;
}

bool Crew::isEnding(Shift &shift) const {
  bool isWished = shift.isCutShort || shift.stopRequested;
  return shift.isOver || (ranks ? ranks->anyEarlier(isWished) : isWished);
}

void Crew::work(Worker &worker, Shift &shift, Tick tick) {
  while (!isEnding(shift)) {
    int64_t step = shift.next++;
    if (step >= shift.end)
      break;
    worker.stretch.step = step + 1;
    int64_t samplesBefore = worker.stretch.samples;
    Clock::time_point now = takeStep(worker, step);
    if (!worker.stretch.last.divergence.empty())
      shift.isOver = true;
    if (!tick)
      continue;
    ++window.steps;
    window.samples += worker.stretch.samples - samplesBefore;
    window.loss += worker.stretch.last.loss;
    if (now - window.start < TickPeriod)
      continue;
    Window past = std::exchange(window, {.start = now});
    if (tick(std::min<int64_t>(shift.next, shift.end), past.loss / past.steps,
             past.samples * workers.size() / secondsOf(now - past.start)))
      shift.isCutShort = true;
  }
  finishBatches(worker, 0);
  // Nothing is reported or saved unless these steps have gone well on every rank.
  if (ranks)
    ranks->any(false);
}

Crew::Stretch Crew::runUntil(int64_t done, int64_t end, Tally &tally, const std::atomic<bool> &stopRequested,
                             Tick tick) {
  // The first worker goes on from the running sums, so that they are rounded alike wherever a run is stopped.
  for (Worker &worker : workers) {
    worker.stretch = {.step = done, .last = worker.stretch.last};
    worker.tally.clear();
  }
  tally.sums.resize(1 + metricNames.size());
  workers.front().tally = tally;

  Shift shift{done, end, stopRequested};
  auto attempt = [&](Worker &worker, Tick workerTick) {
    llvm::handleAllErrors(guarded([&] { work(worker, shift, workerTick); }), [&](const Diagnostic &failure) {
      worker.failure = failure;
      shift.isOver = true;
    });
  };
  {
    std::vector<std::jthread> threads;
    try {
      for (Worker &worker : llvm::drop_begin(workers))
        threads.emplace_back(attempt, std::ref(worker), Tick());
    } catch (const std::system_error &failure) {
      shift.isOver = true;
      throwIf(error("cannot start {0} workers: {1}", workers.size(), failure.what()));
    }
    attempt(workers.front(), tick);
  }

  tally = workers.front().tally;
  for (const Worker &worker : llvm::drop_begin(workers))
    tally.add(worker.tally);
  auto byLateness = [](const Worker &worker) {
    bool hasDiverged = !worker.stretch.last.divergence.empty();
    return std::pair(hasDiverged, hasDiverged ? -worker.stretch.step : worker.stretch.step);
  };
  const Stretch &latest = std::ranges::max_element(workers, {}, byLateness)->stretch;
  Stretch total{.step = latest.step, .last = latest.last};
  for (Worker &worker : workers) {
    if (worker.failure)
      throw Diagnostic(worker.failure->note({}, gradus::format("in step {0}", worker.stretch.step)));
    total.samples += worker.stretch.samples;
    total.dataSeconds += worker.stretch.dataSeconds / workers.size();
  }
  for (const SharedCounter &counter : counters)
    state.set(counter.name, counter.valueAfter(total.step, state.get(counter.origin)));
  return total;
}

std::vector<ProgramProfile> Crew::profile() const {
  std::vector<ProgramProfile> profiles;
  for (const Worker &worker : workers)
    for (auto [program, shape] : llvm::zip(worker.programs, shapes))
      profiles.push_back({gradus::format("{0} of {1} rows",
                                         shape.microBatch == MicroBatch::Early ? "early batch" : "step", shape.rows),
                          program.profile()});
  return profiles;
}

} // namespace gradus
