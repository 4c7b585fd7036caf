#include "ir/ops/tensor/Formulas.h"

namespace gradus {
using namespace formulas;

using OptionalType = std::optional<DType>;

static Val sumOver(Val x, const Reduction &reduction, OptionalType dtype) {
  x = forAccumulation(x, dtype);
  return reduction.finish(convert(sum(widen(x), reduction.axes), x.dtype()));
}

static Val forMean(Val x, OptionalType dtype) {
  return convertInto(Domain::Floating, convert(x, dtype.value_or(x.dtype())));
}

static Val meanOver(Val x, const Reduction &reduction, OptionalType dtype) {
  x = forMean(x, dtype);
  Val total = sum(widen(x), reduction.axes);
  return reduction.finish(convert(total / reduction.count(), x.dtype()));
}

static Val withoutNaN(Val x) { return isFloating(x.dtype()) ? where(isNaN(x), 0, x) : x; }

static Val meanOfNumbers(Val x, const std::optional<Axes> &axes, bool keep, OptionalType dtype) {
  Reduction reduction(x, axes, keep);
  x = forMean(x, dtype);
  Val total = sum(widen(withoutNaN(x)), reduction.axes);
  return reduction.finish(convert(total / sum(convert(~isNaN(x), DType::Long), reduction.axes), x.dtype()));
}

static Val productOver(Val x, const Reduction &reduction, OptionalType dtype) {
  x = forAccumulation(x, dtype);
  return reduction.finish(convert(reduce(widen(x), reduction.axes, Combine::Mul), x.dtype()));
}

static void defineSums(OpSet &ops) {
  ops.composite("aten::sum(Tensor self, *, ScalarType? dtype=None) -> Tensor")
      .doc("The sum of all elements; `Long` for integers.")
      .autocast(Autocast::Fp32)
      .body(+[](Val x, OptionalType dtype) { return sumOver(x, Reduction(x), dtype); });
  ops.composite(
         "aten::sum.dim_IntList(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor")
      .doc("The sum over the axes `dim`; `Long` for integers.")
      .autocast(Autocast::Fp32)
      .body(+[](Val x, const std::optional<Axes> &axes, bool keep, OptionalType dtype) {
        return sumOver(x, {x, axes, keep}, dtype);
      })
      .out();
  ops.composite("aten::nansum(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor")
      .doc("The sum of the elements that are not NaN.")
      .autocast(Autocast::Fp32)
      .body(+[](Val x, const std::optional<Axes> &axes, bool keep, OptionalType dtype) {
        return sumOver(withoutNaN(x), {x, axes, keep}, dtype);
      })
      .out();
  ops.composite("aten::sum_to_size(Tensor self, SymInt[] size) -> Tensor")
      .doc("Sums over the axes along which `size` broadcasts to `self`.")
      .body(+[](Builder &builder, Val x, const Dims &sizes) {
        broadcastTo(full(builder, nonNegative(builder, sizes), 0, x.dtype()), x.sizes());
        return x.sizes() == sizes ? x : sumTo(forAccumulation(x, std::nullopt), sizes);
      });
  ops.composite("aten::mean(Tensor self, *, ScalarType? dtype=None) -> Tensor")
      .doc("The mean of all elements.")
      .body(+[](Val x, OptionalType dtype) { return meanOver(x, Reduction(x), dtype); })
      .out();
  ops.composite("aten::mean.dim(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor")
      .doc("The mean over the axes `dim`.")
      .body(+[](Val x, const std::optional<Axes> &axes, bool keep, OptionalType dtype) {
        return meanOver(x, {x, axes, keep}, dtype);
      })
      .out();
  ops.composite("aten::nanmean(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor")
      .doc("The mean of the elements that are not NaN.")
      .body(meanOfNumbers)
      .out();
  ops.composite("aten::prod(Tensor self, *, ScalarType? dtype=None) -> Tensor")
      .doc("The product of all elements; `Long` for integers.")
      .autocast(Autocast::Fp32)
      .body(+[](Val x, OptionalType dtype) { return productOver(x, Reduction(x), dtype); });
  ops.composite("aten::prod.dim_int(Tensor self, int dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor")
      .doc("The product along `dim`; `Long` for integers.")
      .autocast(Autocast::Fp32)
      .body(+[](Val x, Axis axis, bool keep, OptionalType dtype) { return productOver(x, {x, axis, keep}, dtype); })
      .out();
}

static Val extremeOver(Val x, const Reduction &reduction, Combine combine) {
  reduction.requireElements();
  return reduction.finish(reduce(x, reduction.axes, combine));
}

static Val extremePosition(Val x, std::optional<Axis> axis, bool keep, Combine combine) {
  Reduction reduction = axis ? Reduction(x, *axis, keep) : Reduction(x, std::nullopt, keep);
  reduction.requireElements();
  if (axis && x.rank() > 0)
    return reduction.finish(positionOfExtreme(x, *axis, combine));
  return reshape(positionOfExtreme(flatten(x), 0, combine), Dims(keep ? x.rank() : 0, Dim(1)));
}

static void defineExtreme(OpSet &ops, StringRef name, StringRef adjective, Combine combine) {
  ops.composite(gradus::format("aten::{0}(Tensor self) -> Tensor", name))
      .doc(gradus::format("The {0} element. Ties share the gradient.", adjective))
      .body([combine](Val x) { return extremeOver(x, Reduction(x), combine); });
  ops.composite(gradus::format(
                    "aten::{0}.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)", name))
      .doc(gradus::format("The {0} element along `dim` and its first position, which gets the gradient.", adjective))
      .body([combine](Val x, Axis axis, bool keep) -> Vals {
        Reduction reduction(x, axis, keep);
        Val position = extremePosition(x, axis, true, combine);
        return {reduction.finish(x.rank() == 0 ? x : gather(x, position, axis)), reduction.finish(position)};
      })
      .out();
  ops.composite(gradus::format("aten::a{0}(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor", name))
      .doc(gradus::format("The {0} element over the axes `dim`. Ties share the gradient.", adjective))
      .body([combine](Val x, const Axes &axes, bool keep) { return extremeOver(x, {x, axes, keep}, combine); })
      .out();
  ops.composite(gradus::format("aten::arg{0}(Tensor self, int? dim=None, bool keepdim=False) -> Tensor", name))
      .doc(gradus::format("The first position of the {0} element along `dim`, or in the flattened tensor.", adjective))
      .differentiability(Differentiability::NotNeeded)
      .body([combine](Val x, std::optional<Axis> axis, bool keep) {
        return extremePosition(convertInto(Domain::Numeric, x), axis, keep, combine);
      })
      .out();
}

static Val truthOver(Val x, const Reduction &reduction, Combine combine) {
  Val truth = reduction.finish(reduce(convert(x, DType::Bool), reduction.axes, combine));
  return x.dtype() == DType::Byte ? convert(truth, DType::Byte) : truth;
}

static void defineTruth(OpSet &ops, StringRef name, StringRef subject, Combine combine) {
  std::string doc = gradus::format("Whether {0} is not zero.", subject);
  ops.composite(gradus::format("aten::{0}(Tensor self) -> Tensor", name))
      .doc(doc)
      .differentiability(Differentiability::NotNeeded)
      .overload(gradus::format("aten::_is_{0}_true(Tensor self) -> Tensor", name))
      .body([combine](Val x) { return truthOver(x, Reduction(x), combine); })
      .out();
  ops.composite(gradus::format("aten::{0}.dim(Tensor self, int dim, bool keepdim=False) -> Tensor", name))
      .doc(doc)
      .differentiability(Differentiability::NotNeeded)
      .body([combine](Val x, Axis axis, bool keep) { return truthOver(x, {x, axis, keep}, combine); })
      .out();
  ops.composite(gradus::format("aten::{0}.dims(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor", name))
      .doc(doc)
      .differentiability(Differentiability::NotNeeded)
      .body([combine](Val x, const std::optional<Axes> &axes, bool keep) {
        Reduction reduction(x, axes, keep);
        if (axes && axes->empty()) // Unlike in a sum, an empty list means no axes.
          reduction.axes.clear();
        return truthOver(x, reduction, combine);
      })
      .out();
}

static Val logSumExp(Val x, const Axes &axes, bool keep) {
  Reduction reduction(x, axes, keep);
  x = convertInto(Domain::ToFloating, x);
  Val wide = widen(x);
  Val peak = detach(reduce(wide, reduction.axes, Combine::Max));
  Val shift = where(isInfinite(peak), 0, peak);
  return reduction.finish(convert(log(sum(exp(wide - shift), reduction.axes)) + shift, x.dtype()));
}

static Val countNonZero(Val x, const Reduction &reduction) {
  return sumOver(convert(x, DType::Bool), reduction, std::nullopt);
}

void defineReductions(OpSet &ops) {
  defineSums(ops);
  defineExtreme(ops, "max", "greatest", Combine::Max);
  defineExtreme(ops, "min", "least", Combine::Min);
  ops.composite("aten::aminmax(Tensor self, *, int? dim=None, bool keepdim=False) -> (Tensor min, Tensor max)")
      .doc("The least and the greatest element.")
      .body(+[](Val x, std::optional<Axis> axis, bool keep) -> Vals {
        Reduction reduction = axis ? Reduction(x, *axis, keep) : Reduction(x, std::nullopt, keep);
        return {extremeOver(x, reduction, Combine::Min), extremeOver(x, reduction, Combine::Max)};
      })
      .out();
  defineTruth(ops, "any", "some element", Combine::Max);
  defineTruth(ops, "all", "every element", Combine::Min);
  ops.composite("aten::logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor")
      .overload("aten::special_logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor")
      .doc("`log(sum(exp(self)))` over the axes `dim`, without overflow.")
      .autocast(Autocast::Fp32)
      .body(logSumExp)
      .out();
  ops.composite("aten::count_nonzero(Tensor self, int? dim=None) -> Tensor")
      .doc("How many elements are not zero.")
      .differentiability(Differentiability::NotNeeded)
      .body(+[](Val x, std::optional<Axis> axis) {
        return countNonZero(x, axis ? Reduction(x, *axis, false) : Reduction(x));
      });
  ops.composite("aten::count_nonzero.dim_IntList(Tensor self, int[] dim) -> Tensor")
      .doc("How many elements are not zero.")
      .differentiability(Differentiability::NotNeeded)
      .body(+[](Val x, const Axes &axes) { return countNonZero(x, {x, axes, false}); });
}

} // namespace gradus
