#include "ir/ops/Pointwise.h"

namespace gradus {

DType typeIn(Domain domain, DType dtype, const Builder &builder) {
  if (domain == Domain::ToFloating && !isFloating(dtype))
    return DType::Float;
  if (domain == Domain::Floating && !isFloating(dtype))
    fail(builder, "needs a floating element type, not {0}", dtype);
  if (domain == Domain::Integral && isFloating(dtype))
    fail(builder, "needs an integer or Bool element type, not {0}", dtype);
  if (domain == Domain::Numeric && dtype == DType::Bool)
    fail(builder, "is not defined for Bool");
  return dtype;
}

Val convertInto(Domain domain, Val x) { return convert(x.asNumber(false), typeIn(domain, x.dtype(), x.builder())); }

static bool isOperand(const Parameter &parameter) {
  const Type &type = parameter.type.is(Type::Kind::Optional) ? parameter.type.elements().front() : parameter.type;
  if (type.is(Type::Kind::Scalar))
    return llvm::is_contained<StringRef>({"self", "other", "exponent", "min", "max"}, parameter.name);
  return type.is(Type::Kind::Tensor);
}

static Wrapper promoting(Domain domain, bool widens) {
  return [=](Builder &builder, const Schema &schema, Arg::List args, const Rule<Arg> &body) -> Arg {
    SmallVector<size_t> positions;
    Vals operands;
    for (auto [position, arg] : llvm::enumerate(args))
      if (!arg.isNone() && isOperand(schema.arguments[position])) {
        positions.push_back(position);
        operands.push_back(detail::readArg<Val>(builder, args, position));
      }
    DType common = typeIn(domain, resultType(operands), builder);
    DType working = widens ? computeType(common) : common;
    for (auto [position, x] : llvm::zip(positions, operands))
      args[position] = convert(x.rank() == 0 ? x : convert(x, common), working).asNumber(false);
    Val result = body(builder, args).val()->asNumber(false);
    return result.dtype() == DType::Bool ? result : convert(result, common);
  };
}

Wrapper pointwise(Domain domain) { return promoting(domain, true); }
Wrapper exactPointwise(Domain domain) { return promoting(domain, false); }

} // namespace gradus
