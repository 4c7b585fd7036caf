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

} // namespace gradus::test
