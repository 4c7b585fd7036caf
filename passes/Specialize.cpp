#include "passes/Specialize.h"

#include "passes/Simplify.h"
#include "passes/specialize/Specializer.h"

namespace gradus {

using partial::Strategy;

namespace {

struct Failure {
  Diagnostic diagnostic;
  bool isExhausted = false;
  /// Whether the cause may be something that the attempt left to the data.
  bool mayBeAvoidable = false;
};

} // namespace

static std::optional<Failure> attempt(Graph &graph, const Bindings &bindings, const SpecializeOptions &options,
                                      Strategy strategy) {
  std::optional<partial::Specializer> specializer;
  std::unique_ptr<Block> body;
  try {
    body = specializer.emplace(graph, bindings, options, strategy).run();
  } catch (const Diagnostic &diagnostic) {
    return Failure{diagnostic, false, specializer && specializer->hasLeftToData()};
  } catch (const partial::Raised &raised) {
    return Failure{Diagnostic(raised.location, raised.message), false, specializer->hasLeftToData()};
  } catch (const partial::Exhausted &exhausted) {
    std::string cause = format("the graph's loops, lists and views take more than {0} steps to evaluate before it runs",
                               partial::MaxSteps);
    return Failure{Diagnostic(exhausted.location, cause), true};
  }
  specializer.reset();
  removeDeadCode(*body);
  graph.setBody(std::move(body));
  return std::nullopt;
}

Error specialize(Graph &graph, const Bindings &bindings, const SpecializeOptions &options) {
  return guarded([&] {
    std::optional<Failure> first = attempt(graph, bindings, options, Strategy::KeepLoops);
    if (!first)
      return;
    if (!first->mayBeAvoidable)
      throw Diagnostic(first->diagnostic);
    bool hasValues = partial::Rehearsal::isPossible(bindings);
    if (std::optional<Failure> second =
            attempt(graph, bindings, options, hasValues ? Strategy::DecideByInputs : Strategy::UnrollLoops))
      // With the inputs' values, the failure is the one that PyTorch would meet.
      throw Diagnostic(hasValues && !second->isExhausted ? second->diagnostic : first->diagnostic);
  });
}

} // namespace gradus
