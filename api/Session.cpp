#include "include/gradus/session.hpp"

#include "api/ProgramCache.h"
#include "train/options/GraphFlags.h"
#include "train/options/SessionFlags.h"

#include <cmath>
#include <mutex>
#include <unistd.h>

namespace gradus::api {

using Purpose = ProgramCache::Purpose;

struct Session::Impl {
  Impl(Flags flags, SessionOptions options) : flags(std::move(flags)), session(std::move(options)) {}

  /// The child of a `fork` has none of the threads, and a lock that one of them held stays held.
  bool isInherited() const { return getpid() != process; }

  /// Takes copies, so that nothing depends on the caller's memory or keeps a whole file's bytes.
  void load(Model model) {
    for (gradus::Tensor &tensor : llvm::make_second_range(model.tensors))
      if (!tensor.isExclusive())
        tensor = tensor.clone();
    programs.clear();
    session.load(std::move(model));
    batchesIntoStep = session.batchesIntoStep();
  }

  std::string modelNameOf(StringRef name) const {
    const Bindings &model = session.bindings();
    std::string own = model.aliases.contains(name) ? model.aliases.at(name) : name.str();
    if (!model.tensors.contains(own))
      throwIf(error("the model has no parameter or buffer named '{0}'", name));
    return own;
  }

  pid_t process = getpid();
  std::mutex turn;
  Flags flags;
  gradus::Session session;
  ProgramCache programs{session, flags};
  int64_t batchesIntoStep = 0;
};

/// The body of each call on a session.
template <class Impl, class Work> static auto withSession(const std::unique_ptr<Impl> &impl, Work work) {
  return enterUnwatched([&] {
    if (!impl)
      throwIf(error("this session has been moved from"));
    if (impl->isInherited())
      throwIf(error("this session was made before a fork, and its threads are in the parent process; make a new "
                    "session in the child"));
    std::lock_guard lock(impl->turn);
    return work(impl->session);
  });
}

Session::Session(const Graph &graph, const Options &options, std::span<const TensorView> parameters,
                 std::span<const TensorView> buffers) {
  enter([&] {
    const Graph::Impl &contents = contentsOf(graph);
    Flags flags(options, sessionFlags(), "a session");
    SessionOptions settled = readSession(flags, contents.graph, contents.opVersion);
    settled.isGraphEdited = contents.isEdited;
    Model given{borrowAll(parameters)};
    for (auto &[name, tensor] : borrowAll(buffers)) {
      if (!given.tensors.try_emplace(name, tensor).second)
        throwIf(error("'{0}' is both a parameter and a buffer", name));
      given.buffers.insert(name);
    }
    auto made = std::make_unique<Impl>(std::move(flags), std::move(settled));
    made->load(Model::load(made->session.options(), made->session.backend(), FileAccess::Read, given));
    impl = std::move(made);
  });
}

Session::Session(Session &&) noexcept = default;

Session &Session::operator=(Session &&other) noexcept {
  Session old(std::move(other));
  impl.swap(old.impl);
  return *this;
}

Session::~Session() {
  if (!impl || impl->isInherited()) {
    std::ignore = impl.release();
    return;
  }
  // Unloading kernels takes locks too.
  llvm::consumeError(guarded([&] {
    ForkWatch watch;
    impl.reset();
  }));
}

static Evaluation scoresOf(const ProgramCache::Run &run) {
  Evaluation scores{run.values.front().get(0).toDouble()};
  for (const StepResults::Metric &metric : run.results.metrics())
    scores.metrics.push_back({metric.name, run.values[metric.position].get(0).toDouble()});
  return scores;
}

StepResult Session::step(std::span<const TensorView> batch) {
  return withSession(impl, [&](gradus::Session &session) {
    bool endsStep = impl->batchesIntoStep + 1 >= session.options().step.microBatches;
    ProgramCache::Run run = impl->programs.run(Purpose::Step, session.options().graph, batch, endsStep);
    impl->batchesIntoStep = endsStep ? 0 : impl->batchesIntoStep + 1;
    int64_t done = session.record.step += endsStep;
    StepReport report = run.results.read(run.values);
    if (!report.divergence.empty())
      throwIf(error("the run diverged at step {0}: {1}", done + !endsStep, report.divergence));
    return StepResult{scoresOf(run), done, report.skipped, report.learningRate.value_or(NAN), report.lossScale};
  });
}

Evaluation Session::evaluate(std::span<const TensorView> batch) {
  return withSession(impl, [&](gradus::Session &session) {
    return scoresOf(impl->programs.run(Purpose::Evaluation, session.options().graph, batch));
  });
}

std::vector<Tensor> Session::forward(std::span<const TensorView> batch) {
  return withSession(impl, [&](gradus::Session &session) {
    return handOverOutputs(impl->programs.run(Purpose::Forward, session.options().graph, batch).values.vec());
  });
}

std::vector<Tensor> Session::forward(const Graph &graph, std::span<const TensorView> batch) {
  return withSession(impl, [&](gradus::Session &) {
    return handOverOutputs(impl->programs.run(Purpose::Forward, contentsOf(graph).graph, batch).values.vec());
  });
}

std::vector<std::string> Session::inputNames() const {
  return withSession(
      impl, [](gradus::Session &session) { return batchInputsOf(*session.options().graph, session.bindings()); });
}

std::vector<std::string> Session::parameterNames() const {
  return withSession(impl, [](gradus::Session &session) { return session.options().step.parameters; });
}

std::vector<std::string> Session::bufferNames() const {
  return withSession(impl, [](gradus::Session &session) {
    // An integer among the parameters, such as a norm's count of batches, is never trained.
    std::vector<std::string> names;
    for (const auto &[name, type] : session.bindings().tensors)
      if (!isFloating(type.dtype()) || session.state().buffers().contains(name.str()))
        names.push_back(name.str());
    llvm::sort(names);
    return names;
  });
}

Tensor Session::read(std::string_view name) const {
  return withSession(impl, [&](gradus::Session &session) {
    return handOver(std::string(name), session.state().find(impl->modelNameOf(name)));
  });
}

void Session::write(const TensorView &view) {
  withSession(impl, [&](gradus::Session &session) {
    std::string name = impl->modelNameOf(view.name);
    gradus::Tensor tensor = borrow(view);
    Type wanted = session.bindings().tensors.at(name), given = Type::of(tensor);
    if (!(given == wanted))
      throwIf(error("'{0}' is {1}, so it cannot take a tensor that is {2}", view.name, wanted, given));
    session.state().replace(name, tensor.clone());
  });
}

void Session::setGraph(const Graph &graph) {
  withSession(impl, [&](gradus::Session &session) {
    ForkWatch watch;
    const Graph::Impl &contents = contentsOf(graph);
    session.setGraph(upgraded(contents.graph, impl->flags), contents.isEdited);
    impl->programs.forgetAll();
  });
}

void Session::setLearningRate(double rate) {
  withSession(impl, [&](gradus::Session &session) {
    if (!session.setLearningRate(rate))
      impl->programs.forgetSteps();
  });
}

int64_t Session::stepsDone() const {
  return withSession(impl, [](gradus::Session &session) { return session.record.step; });
}

void Session::save(const std::string &path) const {
  withSession(impl, [&](gradus::Session &session) { session.state().saveModel(path, session.record.step); });
}

void Session::checkpoint(const std::string &directory) const {
  withSession(impl, [&](gradus::Session &session) {
    session.describe();
    CheckpointDirectory(directory).writeLast(session.state(), session.record);
  });
}

void Session::resume(const std::string &path, bool checksGraph) {
  withSession(impl, [&](gradus::Session &session) {
    ForkWatch watch;
    Checkpoint checkpoint = readCheckpoint(path, FileAccess::Read);
    session.describe();
    if (!checksGraph)
      checkpoint.record.options.erase(GraphKey);
    session.requireSameRun(checkpoint);
    session.requireSameModel(checkpoint);
    impl->load(std::move(checkpoint.model));
    // The sums and the scores of `gradus-train` would be out of date after the next step.
    session.record = {.step = checkpoint.record.step};
  });
}

} // namespace gradus::api
