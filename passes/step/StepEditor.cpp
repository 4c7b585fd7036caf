#include "passes/step/StepEditor.h"

#include "passes/Simplify.h"

#include "llvm/Support/SaveAndRestore.h"

namespace gradus {

bool isReservedReport(StringRef name) {
  return llvm::is_contained({RateReport, ScaleReport, SkippedReport, OverflowReport, DivergenceReport}, name);
}

SmallVector<Node *> nodesOfKind(const Graph &graph, StringRef kind) {
  SmallVector<Node *> found;
  for (Node &node : graph.body().nodes())
    if (node.kind() == kind)
      found.push_back(&node);
  return found;
}

StepEditor::StepEditor(Graph &graph) : builder(graph.body()), body(graph.body()) {
  for (Value *value : body.inputs())
    inputs[value->name] = value;
  builder.cursor.location = body.terminator().location;
  builder.cursor.scope = graph.intern(UpdateScope);
  // The two cursors stand before nodes that no pass erases; dead code elimination removes them afterwards.
  top = builder.constant(true, DType::Bool).value()->node();
  if (top != &body.nodes().front())
    top->moveTo(body, &body.nodes().front());
  builder.cursor.before = builder.constant(true, DType::Bool).value()->node();
  for (Node *write : nodesOfKind(graph, WriteKind)) {
    write->moveTo(body);
    writes[write->input(0)] = write;
  }
}

Val StepEditor::input(StringRef name) { return builder[inputs.lookup(name)]; }

Val StepEditor::addInput(StringRef name, Type type) {
  Value *&value = inputs[name];
  if (!value)
    value = body.addInput(type, name.str());
  if (value->type.dtype() != type.dtype() || value->type.sizes() != type.sizes())
    fail(builder, "%{0} is {1}, but the training step needs that name for a {2}", name, value->type, type);
  return builder[value];
}

Val StepEditor::addState(StringRef name, Type type, function_ref<void(Val)> declare) {
  bool isNew = !input(name);
  Val value = addInput(name, std::move(type));
  if (isNew)
    early([&] { return declare(value), value; });
  return value;
}

Val StepEditor::state(StringRef name, Type type, Scalar fill) {
  return addState(name, std::move(type), [&](Val value) { builder.apply(InitialValueMarker, {value, fill}); });
}

Val StepEditor::stateFrom(StringRef name, Val source, DType dtype) {
  return addState(name, Type::tensor(dtype, source.extents()),
                  [&](Val value) { builder.apply(InitialCopyMarker, {value, source}); });
}

Val StepEditor::stateLike(StringRef name, Val parameter) {
  return state(name, Type::tensor(computeType(parameter.dtype()), parameter.extents()), 0);
}

Val StepEditor::stored(Val input) {
  Node *write = writes.lookup(input.value());
  return write ? builder[write->input(1)] : input;
}

void StepEditor::store(Val input, Val value) {
  if (Node *write = writes.lookup(input.value())) {
    write->erase();
    writes.erase(input.value());
  }
  if (value.value() == input.value())
    return;
  llvm::SaveAndRestore<Node *> atEnd(builder.cursor.before, nullptr);
  builder.apply(WriteKind, {input, value});
  writes[input.value()] = &body.nodes().back();
}

Vals StepEditor::written() {
  Vals found;
  for (Value *value : body.inputs())
    if (writes.contains(value))
      found.push_back(builder[value]);
  return found;
}

void StepEditor::report(StringRef name, Val value, ArrayRef<std::string> labels) {
  builder.apply(ReportMarker, {value, name, Arg::List(labels.begin(), labels.end())});
  body.terminator().addInput(value.value());
}

Val StepEditor::early(function_ref<Val()> build) {
  llvm::SaveAndRestore atTop(builder.cursor.before, top);
  return build();
}

Val StepEditor::stepCounter() {
  Val step = counter(StepCounterName);
  if (!writes.contains(step.value()))
    store(step, countIf(endsStep(), step));
  return step;
}

Val StepEditor::condition(StringRef kind) {
  SmallVector<Node *> markers = nodesOfKind(body.graph(), kind);
  return builder[markers.empty() ? top->output() : markers.front()->input(0)];
}

std::vector<Gradient> StepEditor::takeGradients() {
  std::vector<Gradient> gradients;
  for (Node *marker : nodesOfKind(body.graph(), GradientMarker)) {
    Gradient gradient{builder[marker->input(0)], builder[marker->input(1)], builder[marker->input(2)]};
    if (marker->input(0)->node() || !isFloating(gradient.parameter.dtype()))
      throw Diagnostic(marker->location, "gradus::gradient: the parameter must be a floating input of the graph");
    gradients.push_back(gradient);
    marker->erase();
  }
  if (gradients.empty())
    fail(builder, "the graph has no gradients: run --autodiff first");
  return gradients;
}

void StepEditor::addGradient(const Gradient &gradient) {
  builder.apply(GradientMarker, {gradient.parameter, gradient.value, gradient.reached});
}

void StepEditor::scaleSeed(Val factor) {
  for (Node *seed : nodesOfKind(body.graph(), LossSeedMarker)) {
    llvm::SaveAndRestore atSeed(builder.cursor.before, seed);
    Val old = builder[seed->input(0)];
    Val wide = widen(old);
    seed->setInput(0, convert(wide * convert(factor, wide.dtype()), old.dtype()).value());
  }
}

Error editStep(Graph &graph, function_ref<void(StepEditor &)> edit) {
  return guarded([&] {
    StepEditor editor(graph);
    edit(editor);
    removeDeadCode(graph.body());
  });
}

bool isAlways(Val condition, bool value) {
  std::optional<Scalar> constant = condition.splat();
  return constant && constant->toBool() == value;
}

Val choose(Val condition, Val whenTrue, Val whenFalse) {
  if (isAlways(condition))
    return whenTrue;
  return isAlways(condition, false) ? whenFalse : where(condition, whenTrue, whenFalse);
}

Val both(Val a, Val b) {
  if (isAlways(a) || isAlways(b, false))
    return b;
  return isAlways(b) || isAlways(a, false) ? a : a & b;
}

Val countIf(Val condition, Val count) { return choose(condition, count + 1, count); }

} // namespace gradus
