#include "ir/ops/SizeChecks.h"

#include "ir/Primitives.h"

namespace gradus {

bool mismatched(const Dim &size, const Dim &wanted) {
  if (size == wanted || differ(size, wanted))
    return size != wanted;
  Val varying = size.isStatic() ? wanted.dynamic() : size.dynamic();
  check(varying, varying == (size.isStatic() ? size : wanted),
        "a size that the data decide is {}, which does not fit the other arguments");
  return false;
}

} // namespace gradus
