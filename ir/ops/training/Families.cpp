#include "ir/ops/Families.h"

namespace gradus {

void defineTrainingFamilies(OpSet &) {}

} // namespace gradus
