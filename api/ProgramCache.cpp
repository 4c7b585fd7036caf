#include "api/ProgramCache.h"

#include "api/NumberReads.h"
#include "train/Settings.h"
#include "train/options/GraphFlags.h"

namespace gradus {

/// Each has memory of its own, so batches of ever new sizes must not pile them up.
static constexpr size_t MaxEntries = 32;

ProgramCache::Run ProgramCache::run(Purpose purpose, const std::shared_ptr<const Graph> &graph, Views batch,
                                    bool endsStep) {
  Entry &entry = entryFor(purpose, graph, batch);
  Compiled &compiled = endsStep ? entry.programs.front() : entry.programs.back();
  for (auto [feed, source] : llvm::zip(compiled.feeds, compiled.sources))
    feed = entry.form.feed(batch, source);
  return {throwIf(compiled.program->run(compiled.feeds)), compiled.results};
}

void ProgramCache::forgetSteps() {
  ForkWatch watch;
  entries.remove_if([](const Entry &entry) { return entry.purpose == Purpose::Step; });
}

void ProgramCache::forgetAll() {
  ForkWatch watch;
  entries.clear();
}

void ProgramCache::clear() {
  forgetAll();
  layoutsFor.reset();
}

bool ProgramCache::hasCurrentNumbers(const Entry &entry) const {
  return llvm::all_of(entry.numbers,
                      [&](const auto &number) { return session.state().find(number.first) == number.second; });
}

ProgramCache::Entry &ProgramCache::entryFor(Purpose purpose, const std::shared_ptr<const Graph> &graph, Views batch) {
  auto found = llvm::find_if(entries, [&](const Entry &entry) {
    return entry.purpose == purpose && entry.graph == graph && entry.form.fits(batch) && hasCurrentNumbers(entry);
  });
  if (found != entries.end()) {
    entries.splice(entries.begin(), entries, found);
    return *found;
  }

  ForkWatch watch;
  std::shared_ptr<const Graph> current = graph == session.options().graph ? graph : upgraded(graph, flags);
  Entry entry{purpose, graph, {batch, *current, session.bindings()}};
  Bindings bindings = entry.form.bind(session.bindings());
  for (const std::string &name : readAsNumbers(*current, session.bindings()))
    bindings.values.set(name, entry.numbers[name] = session.state().find(name));
  bindings.settings = settingsFor(*current, session.options());
  std::vector<StepGraph> graphs;
  if (purpose == Purpose::Step)
    graphs = addSteps(bindings);
  else if (purpose == Purpose::Evaluation)
    graphs.push_back(StepGraph::evaluation(*current, bindings, session.options().step, session.backend()));
  else
    graphs.push_back(StepGraph::forward(*current, bindings, session.options().step, session.backend()));
  if (entries.size() == MaxEntries)
    entries.pop_back();
  layoutsFor = layoutsFor.value_or(purpose);
  for (StepGraph &built : graphs)
    entry.programs.push_back(compile(std::move(built), entry.form));
  return entries.emplace_front(std::move(entry));
}

std::vector<StepGraph> ProgramCache::addSteps(const Bindings &bindings) {
  std::vector<StepVariant> variants = {{bindings, MicroBatch::Any}};
  if (session.options().step.microBatches > 1)
    variants = {{bindings, MicroBatch::Last}, {bindings, MicroBatch::Early}};
  Session::Steps steps = session.buildSteps(variants);
  // The layouts decide a step's speed and its rounding, so an evaluation that came first must not have the last word.
  if (layoutsFor && layoutsFor != Purpose::Step) {
    entries.clear();
    session.state().forgetLayouts(session.backend());
    layoutsFor.reset();
  }
  if (!session.declare(steps))
    forgetSteps();
  return std::move(steps.graphs);
}

ProgramCache::Compiled ProgramCache::compile(StepGraph step, const BatchForm &form) {
  State &state = session.state().tensors();
  step.dropWritesToFeeds(state);
  Compiled compiled{step.outline.results, form.sourcesOf(step.outline, state)};
  compiled.feeds.resize(compiled.sources.size());
  compiled.program = session.backend().findOrCompile(std::move(step.graph), state);
  return compiled;
}

} // namespace gradus
