#pragma once

#include "test/random/Writer.h"

namespace gradus::test {

/// Writes one statement and gives its result. Recipes keep values finite and moderate, or the comparison would see
/// little but NaN.
struct Recipe {
  StringRef name;
  /// How often it is chosen, beside the others.
  int weight;
  Var (*write)(Writer &);
};

ArrayRef<Recipe> tensorRecipes();
ArrayRef<Recipe> layerRecipes();
/// Runs of layers as real networks have them, at sizes that reach the paths which are tuned for those.
ArrayRef<Recipe> networkRecipes();
/// Many operators, each seldom.
ArrayRef<Recipe> rareRecipes();
/// `batch_norm` or `instance_norm`, with running statistics.
Var channelNorm(Writer &w, const Var &x, StringRef name);

inline auto allRecipes() {
  return llvm::concat<const Recipe>(tensorRecipes(), layerRecipes(), networkRecipes(), rareRecipes());
}

} // namespace gradus::test
