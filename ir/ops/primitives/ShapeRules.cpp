#include "ir/ops/primitives/ShapeRules.h"

namespace gradus {

Ints commonSizes(ArrayRef<Val> operands, int64_t except) {
  Val first = operands[0];
  Ints sizes(first.type().sizes());
  for (Val operand : operands.drop_front()) {
    bool agrees = operand.rank() == first.rank();
    for (int64_t axis = 0; agrees && axis < first.rank(); ++axis) {
      int64_t size = operand.type().sizes()[axis];
      if (axis != except && sizes[axis] == Dynamic)
        sizes[axis] = size;
      agrees = axis == except || size == Dynamic || size == sizes[axis];
    }
    if (!agrees)
      fail(first, "{0} has the shape {1}, but {2} has {3}", first, toString(first.sizes()), operand,
           toString(operand.sizes()));
  }
  return sizes;
}

void requireDType(Val x, DType dtype) {
  if (x.dtype() != dtype)
    fail(x, "{0} is {1}, but must be {2}", x, x.dtype(), dtype);
}

void requireAxis(Val x, int64_t axis) {
  if (x.axis(axis) != axis)
    fail(x, "the axis {0} must count from the front", axis);
}

Combine parseCombine(Val context, StringRef name) {
  for (Combine combine : {Combine::Set, Combine::Add, Combine::Mul, Combine::Max, Combine::Min})
    if (nameOf(combine) == name)
      return combine;
  fail(context, "combine is \"{0}\", but must be set, add, mul, max or min", name);
}

} // namespace gradus
