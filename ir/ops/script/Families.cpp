#include "ir/ops/Families.h"

namespace gradus {

void defineNumberArithmetic(OpSet &ops);
void defineConversions(OpSet &ops);
void defineTensorProperties(OpSet &ops);
void defineStrings(OpSet &ops);
void defineContainers(OpSet &ops);
void defineObjects(OpSet &ops);

void defineScriptFamilies(OpSet &ops) {
  ops.add("Python numbers", defineNumberArithmetic);
  ops.add("Python numbers", defineConversions);
  ops.add("Properties of tensors", defineTensorProperties);
  ops.add("Strings", defineStrings);
  ops.add("Lists, tuples and dicts", defineContainers);
  ops.add("Objects, optionals, exceptions and futures", defineObjects);
}

} // namespace gradus
