// gradus._native: the C++ interface, as far as the package needs it. `_native.pyi` has the signatures.

#include "Arrays.h"

#include <cxxabi.h>
#include <gradus/gradus.hpp>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

namespace gradus::python {
namespace {

using api::Graph;
using api::Options;

/// Releases the GIL while it lives.
class Unlocked {
public:
  Unlocked() = default;
  Unlocked(const Unlocked &) = delete;
  Unlocked &operator=(const Unlocked &) = delete;
  ~Unlocked() { relock(thread); }

private:
  /// At exit, Python before 3.14 unwinds a daemon thread that asks for the GIL. From a destructor that would abort.
  [[gnu::noinline]] static void relock(PyThreadState *thread) {
    try {
      PyEval_RestoreThread(thread);
    } catch (abi::__forced_unwind &) {
      while (true)
        pause();
    }
  }

  PyThreadState *thread = PyEval_SaveThread();
};

template <class Work> auto unlocked(Work work) {
  Unlocked scope;
  return work();
}

/// Remembers what its last calls gave, so that each need return only the loss.
struct Session : api::Session {
  explicit Session(api::Session session) : api::Session(std::move(session)) {}

  std::vector<api::Metric> metrics;
  std::optional<api::StepResult> lastStep;
};

/// With no names, the arrays go by position.
Borrowed batchOf(const nb::list &names, const nb::list &arrays) {
  Borrowed batch;
  nb::str noName("");
  for (size_t index = 0; index < arrays.size(); ++index)
    batch.add(index < names.size() ? nb::handle(names[index]) : noName, arrays[index]);
  return batch;
}

/// Whether each dict still has the very same object under its key.
bool areUnchanged(const nb::list &tables, const nb::list &keys, const nb::list &values) {
  for (size_t index = 0; index < values.size(); ++index)
    if (PyDict_GetItem(PyList_GetItem(tables.ptr(), index), PyList_GetItem(keys.ptr(), index)) !=
        PyList_GetItem(values.ptr(), index))
      return false;
  return true;
}

void defineFunctions(nb::module_ &module) {
  module.def("version", api::version);
  module.def("operator_schemas", api::operatorSchemas);
  module.def("are_unchanged", areUnchanged);
  module.def("write_tensors",
             [](const std::string &path, const nb::dict &arrays, const std::map<std::string, std::string> &metadata) {
               Borrowed tensors;
               tensors.addAll(arrays);
               unlocked([&] { api::writeTensors(path, tensors.views(), metadata); });
             });
}

void defineGraph(nb::module_ &module) {
  nb::call_guard<Unlocked> withoutGil;
  nb::class_<Graph>(module, "Graph")
      .def_static(
          "load", [](const std::string &path) { return Graph::load(path); }, withoutGil)
      .def_static(
          "parse", [](std::string text, std::string name) { return Graph::parse(std::move(text), std::move(name)); },
          withoutGil)
      .def(
          "run_passes",
          [](const Graph &graph, const std::vector<std::string> &passes, const Options &options) {
            return api::Pipeline(options).run(graph, passes);
          },
          withoutGil);
}

void defineSteps(nb::class_<Session> &type) {
  type.def("step", [](Session &session, const nb::list &names, const nb::list &arrays) {
    Borrowed batch = batchOf(names, arrays);
    api::StepResult result = unlocked([&] { return session.step(batch.views()); });
    session.metrics = std::exchange(result.metrics, {});
    return session.lastStep.emplace(std::move(result)).loss;
  });
  type.def("evaluate", [](Session &session, const nb::list &names, const nb::list &arrays) {
    Borrowed batch = batchOf(names, arrays);
    api::Evaluation result = unlocked([&] { return session.evaluate(batch.views()); });
    session.metrics = std::move(result.metrics);
    return result.loss;
  });
  type.def("forward", [](Session &session, const nb::list &names, const nb::list &arrays) {
    Borrowed batch = batchOf(names, arrays);
    nb::list outputs;
    for (api::Tensor &output : unlocked([&] { return session.forward(batch.views()); }))
      outputs.append(toNumPy(std::move(output)));
    return outputs;
  });
  type.def("report", [](const Session &session) {
    nb::dict report;
    if (session.lastStep) {
      report["lr"] = session.lastStep->learningRate;
      report["loss_scale"] = session.lastStep->lossScale;
      report["skipped"] = session.lastStep->skipped;
    }
    for (const api::Metric &metric : session.metrics)
      report[metric.name.c_str()] = metric.value;
    return report;
  });
}

void defineSession(nb::module_ &module) {
  nb::call_guard<Unlocked> withoutGil;
  nb::class_<Session> type(module, "Session");
  type.def("__init__", [](Session *self, const Graph &graph, const Options &options, const nb::dict &parameterArrays,
                          const nb::dict &bufferArrays) {
    Borrowed parameters, buffers;
    parameters.addAll(parameterArrays);
    buffers.addAll(bufferArrays);
    new (self) Session(unlocked([&] { return api::Session(graph, options, parameters.views(), buffers.views()); }));
  });
  defineSteps(type);
  type.def("read", [](const Session &session, const std::string &name) {
    return toNumPy(unlocked([&] { return session.read(name); }));
  });
  type.def("write", [](Session &session, const nb::str &name, nb::handle array) {
    Borrowed tensor;
    tensor.add(name, array);
    unlocked([&] { session.write(tensor.views().front()); });
  });
  type.def("input_names", &Session::inputNames, withoutGil)
      .def("parameter_names", &Session::parameterNames, withoutGil)
      .def("buffer_names", &Session::bufferNames, withoutGil)
      .def("set_graph", &Session::setGraph, withoutGil)
      .def("set_learning_rate", &Session::setLearningRate, withoutGil)
      .def("steps_done", &Session::stepsDone, withoutGil)
      .def("save", &Session::save, withoutGil)
      .def("checkpoint", &Session::checkpoint, withoutGil)
      .def("resume", &Session::resume, withoutGil);
}

} // namespace
} // namespace gradus::python

NB_MODULE(_native, module) {
  namespace nb = nanobind;
  // A daemon thread may still hold a session at exit.
  nb::set_leak_warnings(false);
  nb::exception<gradus::api::Error> error(module, "Error", PyExc_RuntimeError);
  gradus::python::defineFunctions(module);
  gradus::python::defineGraph(module);
  gradus::python::defineSession(module);
}
