#pragma once

#include "ir/Primitives.h"
#include "passes/Autodiff.h"
#include "passes/step/StepState.h"

#include "llvm/ADT/StringMap.h"

namespace gradus {

/// Of the nodes that a `StepEditor` adds.
inline constexpr StringRef UpdateScope = "update";

inline constexpr StringRef WriteKind = "gradus::write";
inline constexpr StringRef InitialValueMarker = "gradus::initial_value";
inline constexpr StringRef InitialCopyMarker = "gradus::initial_copy";
inline constexpr StringRef ReportMarker = "gradus::report";
inline constexpr StringRef EndsStepMarker = "gradus::ends_step";
inline constexpr StringRef UpdateIfMarker = "gradus::update_if";

// The results that the passes report, beside the loss.
inline constexpr StringRef RateReport = "lr";
inline constexpr StringRef ScaleReport = "loss_scale";
inline constexpr StringRef SkippedReport = "skipped";
/// An index into the labels, or -1.
inline constexpr StringRef OverflowReport = "overflow";
/// An index into the labels, or -1.
inline constexpr StringRef DivergenceReport = "divergence";
bool isReservedReport(StringRef name);

/// Followed by the name of a 16-bit parameter.
inline constexpr StringRef MasterPrefix = "gradus.master.";
/// The position of this run among its step's micro-batches: a 0-d `Long`.
inline constexpr StringRef MicroBatchName = "gradus.micro_batch";

/// The operands of a `gradus::gradient`.
struct Gradient {
  Val parameter;
  Val value;
  Val reached;

  const std::string &name() const { return parameter.value()->name; }
};

/// What the step's passes share: adds state, results and nodes to a specialized graph. New nodes go before the writes.
class StepEditor {
public:
  Builder builder;

  explicit StepEditor(Graph &graph);

  /// Null if there is no such input.
  Val input(StringRef name);
  /// The input of that name, which is added if it is missing.
  Val addInput(StringRef name, Type type);
  /// As `addInput`, and declares the initial value.
  Val state(StringRef name, Type type, Scalar fill);
  /// As `state`, starting as a copy of the input `source`.
  Val stateFrom(StringRef name, Val source, DType dtype);
  /// Zeros of a parameter's sizes, in its `computeType`.
  Val stateLike(StringRef name, Val parameter);
  /// A 0-d `Long` that starts at 0.
  Val counter(StringRef name) { return state(name, Type::tensor(DType::Long, {}), 0); }

  /// What the graph so far leaves in an input.
  Val stored(Val input);
  void store(Val input, Val value);
  /// The inputs that are written.
  Vals written();
  void report(StringRef name, Val value, ArrayRef<std::string> labels = {});

  /// Builds at the top of the graph, from inputs alone: there a backend finds it ready before any gradient.
  Val early(function_ref<Val()> build);
  /// `gradus.step`, which the graph then advances.
  Val stepCounter();
  /// Whether this micro-batch is the last of its step.
  Val endsStep() { return condition(EndsStepMarker); }
  /// The operand of the marker `kind`, or true if there is none.
  Val condition(StringRef kind);

  /// Removes the `gradus::gradient` markers, and gives their operands. Fails before `autodiff`.
  std::vector<Gradient> takeGradients();
  void addGradient(const Gradient &gradient);
  /// Multiplies what the backward pass starts from by a 0-d value made `early`.
  void scaleSeed(Val factor);

private:
  Val addState(StringRef name, Type type, function_ref<void(Val)> declare);

  Block &body;
  llvm::StringMap<Value *> inputs;
  llvm::DenseMap<const Value *, Node *> writes;
  Node *top;
};

/// Runs a pass, and removes the dead code that it leaves.
Error editStep(Graph &graph, function_ref<void(StepEditor &)> edit);

/// The nodes of one kind in the top block.
SmallVector<Node *> nodesOfKind(const Graph &graph, StringRef kind);

// Logic on 0-d conditions, which adds no node where a constant decides.
bool isAlways(Val condition, bool value = true);
Val choose(Val condition, Val whenTrue, Val whenFalse);
Val both(Val a, Val b);
/// `count + 1` if `condition`, else `count`.
Val countIf(Val condition, Val count);

} // namespace gradus
