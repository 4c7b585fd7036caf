#include "ir/ops/Families.h"

#include "ir/ops/primitives/ShapeRules.h"

namespace gradus {

void definePrimitiveFamilies(OpSet &ops) {
  ops.add("Primitives: elementwise", defineElementwisePrimitives);
  ops.add("Primitives: views and data movement", defineMovementPrimitives);
  ops.add("Primitives: reductions", defineReductionPrimitives);
  ops.add("Primitives: structure", defineStructurePrimitives);
}

} // namespace gradus
