#include "ir/ops/Families.h"

namespace gradus {

void defineUpdates(OpSet &ops);
void defineCounters(OpSet &ops);
void defineGradientMarkers(OpSet &ops);
void defineStepMarkers(OpSet &ops);
void defineCollectives(OpSet &ops);

void defineTrainingFamilies(OpSet &ops) {
  ops.add("Updates", defineUpdates);
  ops.add("Counters", defineCounters);
  ops.add("Gradient markers", defineGradientMarkers);
  ops.add("Step markers", defineStepMarkers);
  ops.add("Collectives", defineCollectives);
}

} // namespace gradus
