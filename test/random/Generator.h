#pragma once

#include "ir/DType.h"

#include <set>
#include <string>

namespace gradus::test {

struct ProgramOptions {
  /// About the size of the larger tensors.
  int64_t maxElements = 200;
  int statements = 6;
  DType usualType = DType::Float;
  /// Whether the first result is a loss, which all the others go into.
  bool hasLoss = false;
  /// The name of a recipe to choose often, or empty.
  StringRef favourite;
};

struct RandomProgram {
  std::string text;
  std::set<StringRef> recipesUsed;
};

/// A valid graph of `aten::` operators. `Writer` says what the inputs' names mean.
RandomProgram generateProgram(uint64_t seed, const ProgramOptions &options);

} // namespace gradus::test
