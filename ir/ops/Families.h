#pragma once

#include "ir/OpSet.h"

namespace gradus {

// One function for each folder here; it names each of the folder's families once.
void definePrimitiveFamilies(OpSet &ops);
void defineTensorFamilies(OpSet &ops);
void defineLayerFamilies(OpSet &ops);
void defineScriptFamilies(OpSet &ops);
void defineTrainingFamilies(OpSet &ops);

} // namespace gradus
