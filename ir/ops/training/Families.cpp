#include "ir/ops/Families.h"

namespace gradus {

void defineGradientMarkers(OpSet &ops);

void defineTrainingFamilies(OpSet &ops) { ops.add("Gradient markers", defineGradientMarkers); }

} // namespace gradus
