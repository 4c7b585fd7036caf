#include "ir/ops/Families.h"

namespace gradus {

void defineLayerFamilies(OpSet &) {}

} // namespace gradus
