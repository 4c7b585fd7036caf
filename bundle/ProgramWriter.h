#pragma once

#include "bundle/StateWriter.h"
#include "interpreter/cpu/Flow.h"
#include "interpreter/cpu/Region.h"
#include "passes/step/StepState.h"

#include <deque>

namespace gradus {

/// Compiles graphs to a bundle's tables and stages. Every failure throws a `Diagnostic`.
class ProgramWriter {
public:
  /// `inputs` and `metrics` are in the order of the header's structures. `seed` is the initialiser's random key.
  ProgramWriter(const Target &target, TableWriter &tables, StateWriter &state, ArrayRef<std::string> inputs,
                ArrayRef<std::string> metrics, int64_t seed)
      : target(target), tables(tables), state(state), inputs(inputs), metrics(metrics),
        seed(Tensor::full(DType::Long, {}, seed)) {}

  /// Takes a specialized graph that was made from `source`, and refuses one that needs the reference interpreter.
  void add(std::unique_ptr<Graph> graph, const Graph &source, runtime::Program::Role role, int64_t rows = 0);
  void write(runtime::Image &image);

  /// Each distinct one, by its number among the kernels.
  ArrayRef<const Stage *> stages() const { return distinct; }

private:
  struct Demand {
    WorkspaceSize workspace;
    int64_t cellBytes = 0;

    runtime::WorkMemory memory() const;
  };

  void writeVariables(const Flow &flow, Demand &demand, runtime::Program &program);
  void writeRegions(ArrayRef<const Node *> nodes, Demand &demand, runtime::Program &program);
  void writeReports(const StepResults &meanings, ArrayRef<Value *> results, ArrayRef<int32_t> variables,
                    runtime::Program &program);
  runtime::Variable variableFor(const Value &given);
  runtime::Check describe(const Node &check);
  int32_t numberOf(const Stage &stage);

  const Target &target;
  TableWriter &tables;
  StateWriter &state;
  ArrayRef<std::string> inputs, metrics;
  Tensor seed;

  std::vector<runtime::Program> programs;
  Demand ofInitialiser, ofOthers;
  // The stages and the constants' bytes refer to these.
  std::vector<std::unique_ptr<Graph>> graphs;
  std::deque<Plan> plans;
  std::vector<const Stage *> distinct;
  llvm::StringMap<int32_t> numbersByText;
  llvm::DenseMap<StringRef, int64_t> constants;
};

} // namespace gradus
