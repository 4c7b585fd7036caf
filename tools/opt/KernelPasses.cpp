#include "tools/opt/PassTable.h"

namespace gradus {

void addKernelPasses(PassTable &) {}

} // namespace gradus
