#include "ir/ops/Families.h"

namespace gradus {

void defineScriptFamilies(OpSet &) {}

} // namespace gradus
