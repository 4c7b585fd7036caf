// Between tensors and Python's numbers.

#include "ir/ops/script/Script.h"

namespace gradus {

/// The one element of `x` as a number, which has no gradient.
static Val toNumber(Val x, DType dtype) {
  if (differ(x.numel(), 1))
    fail(x, "{0} has {1} elements, so it is not one number", x, x.numel());
  return convert(detach(reshape(x, {})), dtype).asNumber();
}

static Val item(Val x) {
  return toNumber(x, isFloating(x.dtype()) ? DType::Double : isInteger(x.dtype()) ? DType::Long : DType::Bool);
}

/// The `prim::` names are those of PyTorch 1.1.
static std::vector<std::string> conversionsTo(StringRef name, StringRef type) {
  return {gradus::format("aten::{0}.Tensor(Tensor a) -> {1}", name, type),
          gradus::format("aten::{0}.Scalar(Scalar a) -> {1}", name, type),
          gradus::format("prim::{0}(Tensor a) -> {1}", name, type)};
}

static Arg toList(Val x) {
  if (x.rank() == 0)
    return item(x);
  // Empty rows are lists too.
  if (rowMajorStrides(x.extents())[0] * x.extent(0) > 1 << 16)
    fail(x, "{0} has more than 65536 elements, which is too many for a list", x);
  Arg::List rows;
  for (int64_t row = 0; row < x.extent(0); ++row)
    rows.push_back(toList(squeeze(slice(x, 0, row, 1), {0})));
  return rows;
}

void defineConversions(OpSet &ops) {
  script(ops, conversionsTo("Int", "int"), "`int(a)`, of a number or a tensor of one element.")
      .overload("aten::IntImplicit(Tensor a) -> int")
      .body([](Val a) { return toNumber(a, DType::Long); });
  script(ops, conversionsTo("Float", "float"), "`float(a)`, of a number or a tensor of one element.")
      .overload("aten::FloatImplicit(Tensor a) -> float")
      .body([](Val a) { return toNumber(a, DType::Double); });
  script(ops, conversionsTo("Bool", "bool"), "`bool(a)`, of a number or a tensor of one element.")
      .overload("aten::is_nonzero(Tensor self) -> bool")
      .body([](Val a) { return toNumber(a, DType::Bool); });
  script(ops,
         {"aten::item(Tensor self) -> Scalar", "aten::ScalarImplicit(Tensor a) -> Scalar",
          "prim::ImplicitTensorToNum(Tensor a) -> Scalar"},
         "The one element of a tensor.")
      .body(item);
  script(ops, {"prim::tolist(Tensor self, int dim=0, int element_type=0) -> Any"},
         "The elements as nested lists of numbers.")
      .body(toList);
  script(ops, {"prim::NumToTensor.Scalar(Scalar a) -> Tensor"}, "A 0-d `Bool`, `Long` or `Double` tensor.")
      .body([](Val a) { return a.asNumber(false); });
}

} // namespace gradus
