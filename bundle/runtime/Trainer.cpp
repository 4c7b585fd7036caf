#include "bundle/runtime/Trainer.h"

#include "interpreter/runtime/Cores.h"

namespace gradus::runtime {
namespace {

constexpr double NotANumber = __builtin_nan("");

double valueOf(Number number, std::byte *const *variables, double otherwise) {
  return number.variable < 0 ? otherwise : numberAt(number.element, variables[number.variable]);
}

/// With enough digits to read back as the same number.
void spellReal(double value, char (&text)[32]) {
  for (int digits = 15; digits <= 17; ++digits) {
    snprintf(text, sizeof(text), "%.*g", digits, __builtin_isnan(value) ? NotANumber : value);
    if (strtod(text, nullptr) == value)
      return;
  }
}

} // namespace

Trainer::~Trainer() { leaveParentsThreads(); }

void Trainer::leaveParentsThreads() {
  if (threads == 1)
    return;
  if (int current = getpid(); current != process) {
    process = current;
    team.forgetThreads();
  }
}

const char *Trainer::start(unsigned maxThreads) {
  const Image &image = state.image;
  threads = min<int64_t>(maxThreads ? maxThreads : usableCores(), image.threads);
  process = getpid();
  if (team.grow(threads))
    return "error: cannot start the threads";
  Pages initialiserMemory;
  bool fits = state.start() && work.allocate(image.workMemory.bytes) &&
              initialiserMemory.allocate(image.initialiserMemory.bytes) && bindPrograms(initialiserMemory.data());
  if (!fits)
    return "error: out of memory";
  for (int64_t number = 0; number < image.programs.size; ++number)
    if (programs[number].program->role == Program::Initialiser && !initialise(programs[number]))
      return "error: the initial values cannot be computed";
  return nullptr;
}

bool Trainer::bindPrograms(std::byte *initialiserMemory) {
  Tables tables = state.tables;
  Span<Program> all = tables[state.image.programs];
  int64_t count = 0;
  for (const Program &program : all)
    count += program.variables.size + program.pointerCount;
  if (!programs.allocate(all.size) || !threadChoices.allocate(all.size) || !pointers.allocate(count))
    return false;

  std::byte **next = pointers.data();
  for (const Program &program : all) {
    bool isInitialiser = program.role == Program::Initialiser;
    const WorkMemory &form = isInitialiser ? state.image.initialiserMemory : state.image.workMemory;
    std::byte *memory = isInitialiser ? initialiserMemory : work.data();
    programs[&program - all.data] = {&program,
                                     next,
                                     next + program.variables.size,
                                     {.tables = tables,
                                      .kernels = kernels,
                                      .arena = memory,
                                      .scratch = memory + form.scratchOffset,
                                      .scratchPerThread = form.scratchPerThread,
                                      .flushesSubnormals = true}};
    for (auto [kind, place] : tables[program.variables])
      *next++ = kind == Variable::State      ? state.memory() + place
                : kind == Variable::Constant ? const_cast<std::byte *>(tables.start) + place
                : kind == Variable::Cell     ? memory + form.cellOffset + place
                                             : nullptr;
    next += program.pointerCount;
    unsigned planned = 1;
    for (const BoundRegion &bound : tables[program.regions])
      planned = max(planned, bound.region.threads);
    threadChoices[&program - all.data] = ThreadChoice(min(threads, planned));
  }
  return true;
}

bool Trainer::initialise(BoundProgram &bound) {
  if (!execute(bound))
    return false;
  Span<int32_t> results = state.tables[bound.program->results];
  for (const NamedTensor &tensor : state.tensors)
    if (tensor.start == NamedTensor::Computed && !state.write(tensor, bound.variables[results[tensor.result]]))
      return false;
  return true;
}

Trainer::BoundProgram *Trainer::programFor(Program::Role role, int64_t rows) {
  for (int64_t number = 0; number < state.image.programs.size; ++number)
    if (programs[number].program->role == role && programs[number].program->rows == rows)
      return &programs[number];
  bool evaluates = role == Program::Evaluation;
  state.error.set("error: the batch has %lld rows, but the bundle %s batches of %s; %s adds others",
                  static_cast<long long>(rows), evaluates ? "evaluates" : "steps on",
                  state.tables[evaluates ? state.image.evaluationSizes : state.image.stepSizes].data,
                  evaluates ? "--valid-batch-sizes" : "--extra-batch-sizes");
  return nullptr;
}

bool Trainer::feed(BoundProgram &bound, const Batch &batch) {
  for (int32_t variable : state.tables[bound.program->inputVariables]) {
    int64_t number = state.tables[bound.program->variables][variable].place;
    const Input &input = state.tables[state.image.inputs][number];
    std::byte *elements = bound.variables[variable] = batch.inputs()[number];
    if (!elements || reinterpret_cast<uintptr_t>(elements) % input.elementBytes)
      return state.error.set("error: the batch's pointer for '%s' is %s", state.tables[input.name].data,
                             elements ? "not aligned for its elements" : "null");
  }
  return state.requireAllValues();
}

bool Trainer::execute(BoundProgram &bound) {
  leaveParentsThreads();
  if (int failure = team.grow(threads))
    return state.error.set("error: cannot start %u threads: %s", threads, strerror(failure));
  return threadChoices[&bound - programs.data()].time([&](unsigned count) { return runRegions(bound, count); });
}

bool Trainer::runRegions(BoundProgram &bound, unsigned count) {
  return run(state.tables, bound.program->actions, bound.variables, [&](int64_t number, Span<int32_t> operands) {
    const BoundRegion &next = state.tables[bound.program->regions][number];
    std::byte **own = bound.pointers + next.firstPointer;
    for (int64_t index = 0; index < operands.size; ++index)
      refresh(own[index], bound.variables[operands[index]]);
    refresh<std::byte *const *>(bound.frame.captured, own);
    refresh<std::byte *const *>(bound.frame.results, own + next.captured);
    FailedCheck failure = run(next.region, bound.frame, team, count);
    if (failure)
      explain(state.tables[next.checks][failure.number], failure.offender);
    return !failure;
  });
}

void Trainer::explain(const Check &check, int64_t offender) {
  char shown[32] = "";
  if (check.showsOffender && check.element == Element::Double)
    spellReal(__builtin_bit_cast(double, offender), shown);
  else if (check.showsOffender)
    snprintf(shown, sizeof(shown), "%lld", static_cast<long long>(offender));
  state.error.set("%s%s%s", state.tables[check.before].data, shown, state.tables[check.after].data);
}

void Trainer::fillIn(const BoundProgram &bound, Report &report) const {
  const Program &program = *bound.program;
  report = {.loss = valueOf(program.loss, bound.variables, NotANumber),
            .learningRate = valueOf(program.rate, bound.variables, NotANumber),
            .lossScale = valueOf(program.scale, bound.variables, 1),
            .step = stepsDone(),
            .skipped = static_cast<int64_t>(valueOf(program.skipped, bound.variables, 0))};
  double *next = report.metrics();
  for (Number metric : state.tables[program.metrics])
    *next++ = valueOf(metric, bound.variables, NotANumber);
}

Status Trainer::findDivergence(const BoundProgram &bound) {
  const Program &program = *bound.program;
  auto label = [&](Number number, List<Text> labels) {
    double index = valueOf(number, bound.variables, -1);
    return index >= 0 && index < labels.size ? state.tables[state.tables[labels][index]].data : "";
  };
  const char *reason = label(program.divergence, program.divergenceLabels);
  const char *overflowed = label(program.overflow, program.overflowLabels);
  long long step = stepsDone() + (program.role == Program::EarlyBatch);
  double loss = valueOf(program.loss, bound.variables, 0);
  if (program.scale.variable < 0 && !__builtin_isfinite(loss))
    state.error.set("error: the run diverged at step %lld: the loss is %g", step,
                    __builtin_isnan(loss) ? NotANumber : loss);
  else if (*reason && *overflowed)
    state.error.set("error: the run diverged at step %lld: %s; the gradient of %s overflowed first", step, reason,
                    overflowed);
  else if (*reason)
    state.error.set("error: the run diverged at step %lld: %s", step, reason);
  else
    return Ok;
  return Diverged;
}

Status Trainer::step(const Batch &batch, Report *report) {
  const Image &image = state.image;
  bool isEarly = image.microBatchCounter >= 0 && counterAt(image.microBatchCounter) < image.microBatches - 1;
  BoundProgram *bound = programFor(isEarly ? Program::EarlyBatch : Program::Step, batch.rows);
  if (!bound || !feed(*bound, batch) || !execute(*bound))
    return Failed;
  stepCalls += !isEarly;
  if (report)
    fillIn(*bound, *report);
  return findDivergence(*bound);
}

Status Trainer::evaluate(const Batch &batch, Report *report) {
  BoundProgram *bound = programFor(Program::Evaluation, batch.rows);
  if (!bound || !feed(*bound, batch) || !execute(*bound))
    return Failed;
  if (report)
    fillIn(*bound, *report);
  return Ok;
}

} // namespace gradus::runtime
