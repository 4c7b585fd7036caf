#include "ir/ops/Families.h"

namespace gradus {

void defineTensorFamilies(OpSet &) {}

} // namespace gradus
