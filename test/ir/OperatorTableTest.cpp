#include "test/ir/ArgumentSource.h"

#include <gtest/gtest.h>

#include <set>

namespace gradus {
namespace {

TEST(OperatorTable, NoEntryHasADefect) {
  for (const Operator *op : allOperators())
    EXPECT_EQ(op->defect, "") << op->schema.text;
}

TEST(OperatorTable, EveryEntryHasADoc) {
  for (const Operator *op : allOperators())
    EXPECT_NE(op->doc, "") << op->schema.text;
}

bool holdsTensors(const Type &type) {
  return type.is(Type::Kind::Tensor) || llvm::any_of(type.elements(), holdsTensors);
}

/// A derived form shares the formula of its entry. Operators without a formula are not applied by a builder.
bool hasGradientToCheck(const Operator &op) {
  auto isTensor = [](const Parameter &parameter) { return holdsTensors(parameter.type); };
  return op.differentiability == Differentiability::Differentiable && !op.functional && (op.body || op.shape) &&
         llvm::any_of(op.schema.arguments, isTensor) && llvm::any_of(op.schema.results, isTensor);
}

/// Tries calls of one operator until enough have been accepted and compared.
class GradientTrial {
public:
  explicit GradientTrial(const Operator &op) : op(op) {
    constexpr int MaxGuesses = 3000, MaxCalls = 40, EnoughSloped = 12;
    for (int guess = 0; guess < MaxGuesses && calls < MaxCalls && sloped < EnoughSloped && mismatch.empty(); ++guess)
      if (Error failure = guarded([&] { tryCall(); }))
        lastRefusal = llvm::toString(std::move(failure));
  }

  int calls = 0, sloped = 0;
  std::string mismatch, lastRefusal;

private:
  void tryCall() {
    TestProgram program;
    program.builder.effects.randomKey = [&] { return program.builder.constant(7, DType::Long); };
    program.builder.effects.assign = [](Val, Val) {};
    ArgumentSource source(op, overridden, program, random);
    Vals results = program.builder.apply(op, source.arguments).vals();
    auto isEmpty = [](Val result) { return llvm::is_contained(result.type().sizes(), 0); };
    auto isCoarse = [](Val result) { return isFloating(result.dtype()) && result.dtype() != DType::Double; };
    if (llvm::all_of(results, isEmpty))
      return;
    program.returnWeightedSum(results);
    if (!std::isfinite(resultsOf(*program.graph, program.inputs)[0].get(0).toDouble()))
      return;
    // Only conversions give fewer bits than float64, and they are linear.
    Accuracy accuracy = llvm::any_of(results, isCoarse) ? Accuracy{.step = 4, .tolerance = 0.01} : Accuracy();
    SlopeComparison comparison = compareWithFiniteDifferences(program, source.parameters, random, accuracy);
    if (!comparison.mismatch.empty())
      mismatch = comparison.mismatch + "Called with" + source.description;
    ++calls;
    sloped += !comparison.sloped.empty();
  }

  const Operator &op;
  ArgumentSource::Overridden overridden = ArgumentSource::overriddenFor(op);
  std::mt19937 random{1};
};

TEST(OperatorTable, GradientsMatchFiniteDifferences) {
  int checked = 0;
  for (const Operator *op : allOperators()) {
    if (!hasGradientToCheck(*op))
      continue;
    GradientTrial trial(*op);
    if (!trial.mismatch.empty())
      ADD_FAILURE() << op->schema.text << "\n  WRONG " << trial.mismatch;
    else if (trial.calls == 0)
      ADD_FAILURE() << op->schema.text << "\n  accepts no guess; add a row to the overrides in ArgumentSource.cpp. "
                    << trial.lastRefusal;
    checked += trial.sloped > 0;
  }
  RecordProperty("operators", checked);
  EXPECT_GT(checked, 400);
}

} // namespace
} // namespace gradus
