#include "ir/ops/Families.h"

#include "ir/ops/FamilyTitles.h"
#include "ir/ops/nn/Layers.h"

namespace gradus {

void defineLayerFamilies(OpSet &ops) {
  ops.add("Products", defineProducts);
  ops.add("Products", defineEinsum);
  ops.add(family::Activations, defineActivations);
  ops.add(family::Activations, defineSoftmax);
  ops.add("Losses", defineLosses);
  ops.add("Losses", defineClassLosses);
  ops.add("Losses", defineCtcLoss);
  ops.add("Distances", defineDistances);
  ops.add(family::Normalization, defineNorms);
  ops.add("Convolution", defineConvolutions);
  ops.add("Convolution", defineConvolutionFunctions);
  ops.add("Pooling", definePooling);
  ops.add("Padding and patches", definePadding);
  ops.add("Padding and patches", definePatches);
  ops.add("Resampling", defineUpsampling);
  ops.add("Resampling", defineGridSampling);
  ops.add("Resampling", defineResample);
  ops.add("Embeddings", defineEmbeddings);
  ops.add("Sequences", defineAttention);
  ops.add("Sequences", defineRecurrentLayers);
  ops.add("Sequences", definePackedSequences);
}

} // namespace gradus
