#include "ir/ops/Families.h"

#include "ir/ops/nn/Layers.h"

namespace gradus {

void defineLayerFamilies(OpSet &ops) {
  ops.add("Products", defineProducts);
  ops.add("Products", defineEinsum);
  ops.add("Activations", defineActivations);
  ops.add("Activations", defineSoftmax);
  ops.add("Losses", defineLosses);
  ops.add("Losses", defineClassLosses);
  ops.add("Distances", defineDistances);
  ops.add("Normalization", defineNorms);
}

} // namespace gradus
