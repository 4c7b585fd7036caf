#include "tools/opt/PassTable.h"

namespace gradus {

void addStepPasses(PassTable &) {}

} // namespace gradus
