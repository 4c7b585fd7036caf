#include "ir/ops/Families.h"

#include "ir/ops/FamilyTitles.h"

namespace gradus {

void defineArithmetic(OpSet &ops);
void defineMath(OpSet &ops);
void defineLogic(OpSet &ops);
void defineSelection(OpSet &ops);
void defineReductions(OpSet &ops);
void defineStatistics(OpSet &ops);
void defineScans(OpSet &ops);
void defineSorting(OpSet &ops);
void defineViews(OpSet &ops);
void defineSlices(OpSet &ops);
void defineRearrangements(OpSet &ops);
void defineCopies(OpSet &ops);
void defineIndexing(OpSet &ops);
void defineScatters(OpSet &ops);
void defineFactories(OpSet &ops);
void defineSampling(OpSet &ops);

void defineTensorFamilies(OpSet &ops) {
  ops.add(family::Arithmetic, defineArithmetic);
  ops.add(family::Math, defineMath);
  ops.add(family::Logic, defineLogic);
  ops.add(family::Selection, defineSelection);
  ops.add("Reductions", defineReductions);
  ops.add("Variances and vector norms", defineStatistics);
  ops.add("Running results", defineScans);
  ops.add("Sorting and searching", defineSorting);
  ops.add("Views", defineViews);
  ops.add("Slices", defineSlices);
  ops.add("Joining and rearranging", defineRearrangements);
  ops.add("Copies and conversions", defineCopies);
  ops.add("Indexing", defineIndexing);
  ops.add("Gathering and scattering", defineScatters);
  ops.add("Factories", defineFactories);
  ops.add("Random sampling", defineSampling);
}

} // namespace gradus
