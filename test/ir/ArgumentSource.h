#pragma once

#include "ir/Operator.h"
#include "test/passes/FiniteDifferences.h"

namespace gradus {

/// Guesses one call of an operator from its schema. Many guesses are refused, so the caller tries again.
class ArgumentSource {
public:
  /// For each argument, what the table of overrides lists; found once for all calls.
  using Overridden = std::vector<SmallVector<StringRef>>;
  static Overridden overriddenFor(const Operator &op);

  ArgumentSource(const Operator &op, const Overridden &overridden, TestProgram &program, std::mt19937 &random);

  Arg::List arguments;
  /// The inputs to differentiate in.
  std::vector<std::string> parameters;
  /// The call, for a failure's message.
  std::string description;

private:
  int64_t below(int64_t count) { return random() % count; }
  std::string choiceFor(const Parameter &parameter, SmallVector<StringRef> choices);
  Arg read(StringRef &text, const Parameter &parameter);
  Arg readList(StringRef &text, char close, const Parameter &parameter);
  Arg readTensor(char kind, StringRef &text, const Parameter &parameter);

  TestProgram &program;
  std::mt19937 &random;
  // What the arguments of one call share, so that they often fit.
  int64_t side, rank, listLength;
  std::pair<double, double> domain;
  bool isSquare;
};

} // namespace gradus
