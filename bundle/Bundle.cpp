#include "bundle/Bundle.h"

#include "bundle/BatchShapes.h"
#include "bundle/Header.h"
#include "bundle/ObjectFile.h"
#include "bundle/ProgramWriter.h"
#include "bundle/Text.h"
#include "train/Session.h"
#include "train/Settings.h"
#include "train/files/AtomicFile.h"

namespace gradus {
namespace {

using Role = runtime::Program::Role;
using Graphs = std::vector<StepGraph>;

/// The session only builds the steps and holds their first values, so it needs no threads and no machine code.
SessionOptions sessionOptionsOf(const BundleOptions &options) {
  SessionOptions session = options;
  session.backendName = "reference";
  session.backend.threads = 1;
  session.step.precision.isPrecisionNative = options.processor.machine.isNative(options.step.precision.precision);
  session.step.boundsTapes = true;
  return session;
}

class Bundler {
public:
  explicit Bundler(const BundleOptions &options) : options(options), session(sessionOptionsOf(options)) {}

  void run() {
    loadModel();
    BatchShapes shapes(options, session.bindings());
    buildSteps(shapes);
    buildEvaluations(shapes);
    findMasters();
    fillInHeader(shapes);
    SmallVector<char, 0> object = compile();
    throwIf(
        writeFileAtomically(options.objectPath, [&](raw_ostream &out) { out.write(object.data(), object.size()); }));
    throwIf(writeFileAtomically(options.headerPath, [&](raw_ostream &out) { header.print(out); }));
  }

private:
  /// The initialiser runs here too, since the step may depend on the sizes and numbers that it gives.
  void loadModel() {
    std::unique_ptr<Backend> host = throwIf(createBackend("cpu", {.flushSubnormals = true}));
    SessionOptions withoutInitialiser = options;
    withoutInitialiser.initGraph = nullptr;
    Model model = Model::load(withoutInitialiser, *host, FileAccess::Read);
    for (const std::string &name : llvm::make_first_range(model.tensors))
      (options.embeds ? embedded : origins.absent).insert(name);
    if (options.initGraph) {
      for (auto [position, result] : llvm::enumerate(options.initGraph->body().results()))
        if (!model.tensors.contains(result->name))
          origins.computed[result->name] = position;
      model = Model::load(options, *host, FileAccess::Read);
    }
    session.load(std::move(model));
  }

  void buildSteps(const BatchShapes &shapes) {
    if (shapes.totalSteps)
      session.setLength(*shapes.totalSteps);
    else if (options.step.optimizer.schedule.needsLength())
      throwIf(error("this --lr-schedule needs the length of the run: pass --steps, or --data and --epochs"));

    std::vector<StepVariant> variants;
    for (int64_t rows : shapes.sizes) {
      bool accumulates = options.step.microBatches > 1;
      variants.push_back({shapes.bind(rows), accumulates ? MicroBatch::Last : MicroBatch::Any});
      stepRoles.emplace_back(Role::Step, rows);
      if (accumulates) {
        variants.push_back({shapes.bind(rows), MicroBatch::Early});
        stepRoles.emplace_back(Role::EarlyBatch, rows);
      }
    }
    try {
      Session::Steps built = session.buildSteps(variants);
      session.declareAll(built);
      steps = std::move(built.graphs);
    } catch (Diagnostic &failure) {
      shapes.explain(failure);
      if (shapes.sizes.size() > 1)
        failure.note({}, gradus::format("in a step on {0} rows", listSizes(shapes.sizes)));
      throw;
    }
    for (StepGraph &step : steps)
      step.dropWritesToFeeds(session.state().tensors());
    header.stepSizes = shapes.sizes;
  }

  const Graph &evaluated() const { return options.validationGraph ? *options.validationGraph : *options.graph; }

  void buildEvaluations(const BatchShapes &shapes) {
    for (int64_t rows : options.evaluationBatchSizes.value_or(shapes.sizes)) {
      if (llvm::is_contained(header.evaluationSizes, rows))
        continue;
      header.evaluationSizes.push_back(rows);
      Bindings bindings = shapes.bind(rows);
      bindings.settings = settingsFor(evaluated(), options);
      try {
        evaluations.push_back(StepGraph::evaluation(evaluated(), bindings, session.options().step, session.backend()));
      } catch (Diagnostic &failure) {
        failure.note(
            {}, gradus::format("in evaluating a batch of {0} rows; --valid-batch-sizes=none leaves that out", rows));
        throw;
      }
    }
  }

  void findMasters() {
    for (const StepGraph &step : steps)
      for (const StateTensor &declared : step.outline.declaredState) {
        if (declared.copyOf.empty() || declared.type.dtype() != DType::Float || isStepState(declared.copyOf))
          continue;
        bool isOnlyCopy = origins.masters.try_emplace(declared.copyOf, declared.name).first->second == declared.name;
        if (isOnlyCopy && !embedded.contains(declared.name))
          origins.absent.insert(declared.name);
      }
  }

  void fillInHeader(const BatchShapes &shapes) {
    header.name = options.name;
    header.processor = gradus::format("{0} ({1})", options.processor.triple.getArchName(), options.processor.name);
    header.microBatches = options.step.microBatches;
    header.tensors = session.state().tensorTypes();
    for (const Graphs *graphs : {&steps, &evaluations}) {
      for (const StepGraph &graph : *graphs)
        for (const StepOutline::Input &input : graph.outline.inputs)
          if (!header.tensors.contains(input.name) && !llvm::is_contained(inputNames, input.name))
            header.inputs.push_back({inputNames.emplace_back(input.name), shapes.typeOf(input)});
      for (std::string &metric : commonMetrics(*graphs))
        if (!llvm::is_contained(header.metrics, metric))
          header.metrics.push_back(std::move(metric));
    }
  }

  /// As `Model::load` runs it.
  std::unique_ptr<Graph> specializeInitialiser() const {
    std::unique_ptr<Graph> graph = options.initGraph->clone();
    Bindings bindings{.settings = settingsFor(*options.initGraph, options)};
    bindings.tensors[RandomKeyName] = Type::tensor(DType::Long, {});
    throwIf(specialize(*graph, bindings));
    return graph;
  }

  SmallVector<char, 0> compile() {
    TableWriter tables;
    StateWriter state(session.state(), tables);
    ProgramWriter programs(options.processor.machine.target, tables, state, inputNames, header.metrics,
                           options.step.seed);
    // In the order of `gradus-train`, so that the state gets the same layouts, and the sums the same order.
    for (auto [step, role] : llvm::zip_equal(steps, stepRoles))
      programs.add(std::move(step.graph).take(), *options.graph, role.first, role.second);
    for (auto [evaluation, rows] : llvm::zip_equal(evaluations, header.evaluationSizes))
      programs.add(std::move(evaluation.graph).take(), evaluated(), Role::Evaluation, rows);
    if (!origins.computed.empty())
      programs.add(specializeInitialiser(), *options.initGraph, Role::Initialiser);

    std::vector<runtime::Input> inputs;
    inputs.reserve(header.inputs.size());
    for (const auto &[name, type] : header.inputs)
      inputs.push_back({writeText(tables, name), byteSize(type.dtype())});
    runtime::Image image{.features = options.processor.writeFeatures(tables),
                         .inputs = tables.add(inputs),
                         .stepSizes = writeText(tables, listSizes(header.stepSizes)),
                         .evaluationSizes = writeText(tables, listSizes(header.evaluationSizes)),
                         .microBatches = options.step.microBatches};
    programs.write(image);
    state.write(origins, session.bindings().aliases, image);
    header.threads = image.threads;
    return compileBundle(options.processor, options.name, image, tables.bytes(), programs.stages());
  }

  const BundleOptions &options;
  Session session;
  Origins origins;
  llvm::StringSet<> embedded;
  Graphs steps, evaluations;
  /// With the rows, for each of `steps`.
  SmallVector<std::pair<Role, int64_t>> stepRoles;
  std::vector<std::string> inputNames;
  Header header;
};

} // namespace

Error writeBundle(const BundleOptions &options) {
  return guarded([&] { Bundler(options).run(); });
}

} // namespace gradus
