#include "bundle/ProgramWriter.h"

#include "bundle/Text.h"
#include "interpreter/reference/Collectives.h"
#include "ir/Evaluate.h"
#include "passes/step/StepEditor.h"

namespace gradus {

using runtime::Variable;

/// The node as the user wrote it, which `lowered` is a part of.
static const Node &originOf(const Node &lowered, const Graph &source) {
  const Node *origin = &lowered;
  source.body().walk([&](const Node &node) {
    auto place = [](Location at) { return std::tuple(at.source, at.line, at.column); };
    if (origin == &lowered && node.location && place(node.location) == place(lowered.location))
      origin = &node;
  });
  return *origin;
}

static void refuseFallback(const Graph &fused, const Graph &source) {
  const Node *fallback = findFallback(fused);
  if (!fallback)
    return;
  const Node &node = originOf(*fallback, source);
  Diagnostic refusal(node.location, gradus::format("{0} cannot go into a bundle: the data decide its sizes, so it "
                                                   "needs the fallback to the reference interpreter",
                                                   node.kind()));
  throw Diagnostic(refusal.note({}, "a mask with `where`, or padding, keeps the sizes fixed"));
}

void ProgramWriter::add(std::unique_ptr<Graph> specialized, const Graph &source, runtime::Program::Role role,
                        int64_t rows) {
  Graph &graph = *graphs.emplace_back(std::move(specialized));
  bool isInitialiser = role == runtime::Program::Initialiser;
  // The marks that tell which result is what do not survive the passes.
  std::optional<StepResults> meanings;
  if (!isInitialiser)
    meanings = throwIf(StepResults::of(graph));
  requireRanks(graph, nullptr);
  formRegions(graph, target, state.layouts);
  refuseFallback(graph, source);

  Flow flow = planFlow(graph, tables);
  runtime::Program program{.role = role, .rows = rows, .actions = flow.actions, .results = tables.add(flow.results)};
  Demand &demand = isInitialiser ? ofInitialiser : ofOthers;
  writeVariables(flow, demand, program);
  writeRegions(flow.regions, demand, program);
  if (meanings)
    writeReports(*meanings, graph.body().results(), flow.results, program);
  programs.push_back(program);
}

void ProgramWriter::writeVariables(const Flow &flow, Demand &demand, runtime::Program &program) {
  std::vector<Variable> variables;
  SmallVector<int32_t> fed;
  int64_t cellBytes = 0;
  for (auto [given, bytes] : flow.variables) {
    if (!given) {
      variables.push_back({Variable::Cell, cellBytes});
      cellBytes += llvm::alignTo(bytes, CacheLine);
    } else {
      // Nothing looks at an unused input's pointer, and a later graph may yet choose the tensor's layout.
      variables.push_back(given->uses().empty() || !bytes ? Variable{Variable::Cell, 0} : variableFor(*given));
    }
    if (variables.back().kind == Variable::Input)
      fed.push_back(variables.size() - 1);
  }
  program.variables = tables.add(variables);
  program.inputVariables = tables.add(fed);
  demand.cellBytes = std::max(demand.cellBytes, cellBytes);
}

Variable ProgramWriter::variableFor(const Value &given) {
  if (const Tensor *constant = !given.node() && given.name == RandomKeyName ? &seed : given.constantTensor()) {
    auto [entry, isNew] = constants.try_emplace(StringRef(constant->dataAs<char>(), constant->byteCount()));
    if (isNew)
      entry->second = writeElements(tables, *constant).offset;
    return {Variable::Constant, entry->second};
  }
  if (state.layouts.contains(given.name))
    return {Variable::State, state.offsetOf(given.name)};
  const auto *input = llvm::find(inputs, given.name);
  if (input == inputs.end())
    throwIf(errorAt(given.location, "no file has a tensor named '{0}'", given.name));
  return {Variable::Input, input - inputs.begin()};
}

void ProgramWriter::writeRegions(ArrayRef<const Node *> nodes, Demand &demand, runtime::Program &program) {
  std::vector<runtime::BoundRegion> regions;
  for (const Node *node : nodes) {
    const Plan &plan = plans.emplace_back(planRegion(*node, target, state.layouts));
    demand.workspace.include(plan);
    SmallVector<runtime::Check> checks;
    for (const Plan::Check &check : plan.checks)
      checks.push_back(describe(*check.node));
    regions.push_back({.region = tabulate(plan, tables, [&](const Stage &stage) { return numberOf(stage); }),
                       .checks = tables.add(checks),
                       .firstPointer = program.pointerCount,
                       .captured = std::ssize(node->capturedValues())});
    program.pointerCount += regions.back().captured + node->outputs().size();
  }
  program.regions = tables.add(regions);
}

int32_t ProgramWriter::numberOf(const Stage &stage) {
  std::string text;
  llvm::raw_string_ostream(text) << stage;
  auto [entry, isNew] = numbersByText.try_emplace(text, distinct.size());
  if (isNew)
    distinct.push_back(&stage);
  return entry->second;
}

runtime::Check ProgramWriter::describe(const Node &check) {
  // The offender stands where the messages for two of them differ.
  std::string first = failedCheck(check, 1).message(), second = failedCheck(check, 2).message();
  size_t place = std::ranges::mismatch(first, second).in1 - first.begin();
  return {.before = writeText(tables, StringRef(first).take_front(place)),
          .after = writeText(tables, StringRef(first).substr(place + 1)),
          .element = isFloating(check.output()->type.dtype()) ? runtime::Element::Double : runtime::Element::Long,
          .showsOffender = place < first.size()};
}

void ProgramWriter::writeReports(const StepResults &meanings, ArrayRef<Value *> results, ArrayRef<int32_t> variables,
                                 runtime::Program &program) {
  auto numberAt = [&](unsigned position) {
    return runtime::Number{variables[position], static_cast<runtime::Element>(results[position]->type.dtype())};
  };
  auto reported = [&](StringRef name) {
    const StepResults::Reported *found = meanings.find(name);
    return found ? numberAt(found->position) : runtime::Number();
  };
  auto labels = [&](StringRef name) {
    SmallVector<runtime::Text> texts;
    if (const StepResults::Reported *found = meanings.find(name))
      for (const std::string &label : found->labels)
        texts.push_back(writeText(tables, label));
    return tables.add(texts);
  };
  program.loss = numberAt(0);
  program.rate = reported(RateReport);
  program.scale = reported(ScaleReport);
  program.skipped = reported(SkippedReport);
  program.overflow = reported(OverflowReport);
  program.divergence = reported(DivergenceReport);
  program.overflowLabels = labels(OverflowReport);
  program.divergenceLabels = labels(DivergenceReport);

  SmallVector<runtime::Number> numbers(metrics.size());
  for (const StepResults::Metric &metric : meanings.metrics())
    if (const auto *found = llvm::find(metrics, metric.name); found != metrics.end())
      numbers[found - metrics.begin()] = numberAt(metric.position);
  program.metrics = tables.add(numbers);
}

runtime::WorkMemory ProgramWriter::Demand::memory() const {
  return {workspace.arena, workspace.scratchPerThread, workspace.bytes(), workspace.bytes() + cellBytes};
}

void ProgramWriter::write(runtime::Image &image) {
  image.programs = tables.add(programs);
  image.initialiserMemory = ofInitialiser.memory();
  image.workMemory = ofOthers.memory();
  image.threads = std::max(ofInitialiser.workspace.threads, ofOthers.workspace.threads);
}

} // namespace gradus
