#include "tools/opt/PassTable.h"

namespace gradus {

void addGradientPasses(PassTable &) {}

} // namespace gradus
