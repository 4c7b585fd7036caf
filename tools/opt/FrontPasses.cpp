#include "tools/opt/PassTable.h"

namespace gradus {

void addFrontPasses(PassTable &) {}

} // namespace gradus
