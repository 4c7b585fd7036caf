#include "api/c/Handles.h"

#include <cmath>
#include <mutex>

using namespace gradus;
using namespace gradus::c;

struct GradusSession {
  api::Session session;
  /// Taken only after a call on `session`, which refuses the child of a `fork`.
  mutable std::mutex lastMutex;
  api::StepResult last{.learningRate = NAN};
};

template <class Handle> static auto &open(Handle *handle) { return need(handle, "session").session; }

template <class Result> static void keep(GradusSession &session, Result result, double *loss) {
  if (loss)
    *loss = result.loss;
  std::lock_guard lock(session.lastMutex);
  static_cast<Result &>(session.last) = std::move(result);
}

GradusError *gradusSessionCreate(const GradusGraph *graph, GradusOptions options, const GradusTensor *parameters,
                                 size_t parameterCount, const GradusTensor *buffers, size_t bufferCount,
                                 GradusSession **session) {
  return produce(session, [&] {
    return new GradusSession{{need(graph, "graph").graph, optionsOf(options), viewsOf(parameters, parameterCount),
                              viewsOf(buffers, bufferCount)}};
  });
}

void gradusSessionFree(GradusSession *session) { delete session; }

GradusError *gradusSessionStep(GradusSession *session, const GradusTensor *batch, size_t count, double *loss) {
  return attempt([&] { keep(need(session, "session"), open(session).step(viewsOf(batch, count)), loss); });
}

GradusError *gradusSessionEvaluate(GradusSession *session, const GradusTensor *batch, size_t count, double *loss) {
  return attempt([&] { keep(need(session, "session"), open(session).evaluate(viewsOf(batch, count)), loss); });
}

GradusError *gradusSessionReport(const GradusSession *session, const char *name, double *value) {
  return attempt([&] {
    std::vector<api::Metric> all = {{"step", static_cast<double>(open(session).stepsDone())}};
    std::lock_guard lock(session->lastMutex);
    const api::StepResult &last = session->last;
    all.insert(
        all.end(),
        {{"lr", last.learningRate}, {"loss_scale", last.lossScale}, {"skipped", static_cast<double>(last.skipped)}});
    all.insert(all.end(), last.metrics.begin(), last.metrics.end());
    auto found = std::ranges::find(all, needText(name, "name"), &api::Metric::name);
    if (found == all.end()) {
      std::string known;
      for (const api::Metric &metric : all)
        known += (known.empty() ? "" : ", ") + metric.name;
      refuse("the session reports no '" + std::string(name) + "', only " + known);
    }
    need(value, "value") = found->value;
  });
}

GradusError *gradusSessionForward(GradusSession *session, const GradusGraph *graph, const GradusTensor *batch,
                                  size_t count, GradusTensors **outputs) {
  return produce(outputs, [&] {
    auto views = viewsOf(batch, count);
    return handleOf(graph ? open(session).forward(graph->graph, views) : open(session).forward(views));
  });
}

GradusError *gradusSessionInputNames(const GradusSession *session, char ***names) {
  return produce(names, [&] { return copyOut(open(session).inputNames()); });
}

GradusError *gradusSessionParameterNames(const GradusSession *session, char ***names) {
  return produce(names, [&] { return copyOut(open(session).parameterNames()); });
}

GradusError *gradusSessionBufferNames(const GradusSession *session, char ***names) {
  return produce(names, [&] { return copyOut(open(session).bufferNames()); });
}

GradusError *gradusSessionRead(const GradusSession *session, const char *name, GradusTensors **tensors) {
  return produce(tensors, [&] { return handleOf({open(session).read(needText(name, "name"))}); });
}

GradusError *gradusSessionWrite(GradusSession *session, const GradusTensor *tensor) {
  return attempt([&] { open(session).write(viewsOf(tensor, 1).front()); });
}

GradusError *gradusSessionSetGraph(GradusSession *session, const GradusGraph *graph) {
  return attempt([&] { open(session).setGraph(need(graph, "graph").graph); });
}

GradusError *gradusSessionSetLearningRate(GradusSession *session, double rate) {
  return attempt([&] { open(session).setLearningRate(rate); });
}

GradusError *gradusSessionSave(const GradusSession *session, const char *path) {
  return attempt([&] { open(session).save(needText(path, "path")); });
}

GradusError *gradusSessionCheckpoint(const GradusSession *session, const char *directory) {
  return attempt([&] { open(session).checkpoint(needText(directory, "directory")); });
}

GradusError *gradusSessionResume(GradusSession *session, const char *path) {
  return attempt([&] { open(session).resume(needText(path, "path")); });
}
