#include "ir/ops/tensor/Formulas.h"

#include <cmath>

namespace gradus {
using namespace formulas;

namespace {

/// One of `var`, `std`, `var_mean` and `std_mean`.
struct Spread {
  bool takesRoot;
  bool withMean;

  Arg operator()(Val x, const Reduction &reduction, double correction) const {
    Val wide = widen(convertInto(Domain::Floating, x));
    Val count = reduction.count();
    Val mean = sum(wide, reduction.axes) / count;
    // The deviations sum to zero, so no gradient would pass through the mean.
    Val deviation = wide - detach(mean);
    Val squares = sum(deviation * deviation, reduction.axes);
    Val spread = squares / max(count - correction, 0);
    if (takesRoot)
      spread = x.builder().call("gradus::root", {spread});
    spread = reduction.finish(convert(spread, x.dtype()));
    return withMean ? Arg(Vals{spread, reduction.finish(convert(mean, x.dtype()))}) : Arg(spread);
  }
};

} // namespace

static void defineSpread(OpSet &ops, StringRef name, StringRef doc, Spread spread) {
  auto define = [&](StringRef overload, StringRef arguments) -> OpSet::Entry & {
    StringRef results = spread.withMean ? "(Tensor, Tensor)" : "Tensor";
    OpSet::Entry &entry =
        ops.composite(gradus::format("aten::{0}{1}(Tensor self, {2}) -> {3}", name, overload, arguments, results))
            .doc(doc);
    return spread.withMean || overload.empty() ? entry : entry.out();
  };
  define("", "bool unbiased=True").body([spread](Val x, bool unbiased) { return spread(x, Reduction(x), unbiased); });
  define(".dim", "int[1]? dim, bool unbiased=True, bool keepdim=False")
      .body([spread](Val x, const std::optional<Axes> &axes, bool unbiased, bool keep) {
        return spread(x, {x, axes, keep}, unbiased);
      });
  define(".correction", "int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False")
      .body([spread](Val x, const std::optional<Axes> &axes, std::optional<double> correction, bool keep) {
        return spread(x, {x, axes, keep}, correction.value_or(1));
      });
}

static Val normOfOrder(Val x, const Reduction &reduction, double order) {
  Builder &builder = x.builder();
  if (order < 0 || std::isinf(order))
    reduction.requireElements();
  if (std::isinf(order))
    return reduce(abs(x), reduction.axes, order > 0 ? Combine::Max : Combine::Min);
  if (order == 0)
    return sum(convert(x != 0, x.dtype()), reduction.axes);
  if (order == 1)
    return sum(abs(x), reduction.axes);
  if (order == 2)
    return builder.call("gradus::root", {sum(x * x, reduction.axes)});
  return builder.call("gradus::p_norm", {x, reduction.axes, order});
}

static Val vectorNorm(Val x, std::optional<double> order, const std::optional<Axes> &axes, bool keep,
                      std::optional<DType> dtype) {
  Reduction reduction(x, axes, keep);
  x = convertInto(Domain::Floating, convert(x, dtype.value_or(x.dtype())));
  return reduction.finish(convert(normOfOrder(widen(x), reduction, order.value_or(2)), x.dtype()));
}

static Val powerNormGradient(Val g, Val y, Val x, Ignored, double order) {
  Val slope = pow(abs(x) / y, order - 1);
  slope = slope * sign(x) * g;
  Val isFlat = x == 0;
  return where(isFlat | (y == 0), 0, slope);
}

/// Over two axes `linalg_norm` is a matrix norm, of which only Frobenius's is also a vector norm.
static Val vectorOrMatrixNorm(Val x, const Arg &order, const std::optional<Axes> &axes, bool keep,
                              std::optional<DType> dtype) {
  int64_t count = axes ? axes->size() : x.rank();
  if ((axes || !order.isNone()) && count != 1 && count != 2)
    fail(x, "needs one or two axes, not {0}", count);
  if (order.isNone() || (order.string() && *order.string() == "fro" && count == 2))
    return vectorNorm(x, 2, axes, keep, dtype);
  if (order.string() || count == 2)
    fail(x, "of the matrix norms only \"fro\" is supported, over two axes");
  return vectorNorm(x, detail::readArg<double>(x.builder(), {order}, 0), axes, keep, dtype);
}

static void defineNorms(OpSet &ops) {
  ops.function("gradus::p_norm(Tensor x, *, int[] axes, float order) -> Tensor")
      .doc("`sum(|x|^order)^(1 / order)` over `axes`, which stay. Zeros get no gradient.")
      .body(+[](Val x, const Ints &axes, double order) { return pow(sum(pow(abs(x), order), axes), 1 / order); })
      .grad("x", powerNormGradient);

  auto define = [&](StringRef schema) -> OpSet::Entry & {
    return ops.composite(schema).doc("The vector norm of the given order.").autocast(Autocast::Fp32);
  };
  StringRef rest = "int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor";
  define(gradus::format("aten::linalg_vector_norm(Tensor self, Scalar ord=2, {0}", rest))
      .overload("aten::norm.ScalarOpt_dim_dtype(Tensor self, Scalar? p, int[1] dim, bool keepdim, *, ScalarType dtype) "
                "-> Tensor")
      .body(vectorNorm)
      .out();
  define(gradus::format("aten::linalg_norm(Tensor self, Scalar? ord=None, {0}", rest))
      .overload(gradus::format("aten::linalg_norm.ord_str(Tensor self, str ord, {0}", rest))
      .doc("A vector norm, or the Frobenius norm of a matrix.")
      .body(vectorOrMatrixNorm)
      .out();
  define("aten::norm.Scalar(Tensor self, Scalar p=2) -> Tensor").body(+[](Val x, double order) {
    return vectorNorm(x, order, std::nullopt, false, std::nullopt);
  });
  // A trace writes `dim` as a list, so a lone integer after the order is the element type.
  define("aten::norm.ScalarOpt_dtype(Tensor self, Scalar? p, *, ScalarType dtype) -> Tensor")
      .body(+[](Val x, std::optional<double> order, DType dtype) {
        return vectorNorm(x, order, std::nullopt, false, dtype);
      });
  define("aten::norm.ScalarOpt_dim(Tensor self, Scalar? p, int[1] dim, bool keepdim=False) -> Tensor")
      .body(+[](Val x, std::optional<double> order, const Axes &axes, bool keep) {
        return vectorNorm(x, order, axes, keep, std::nullopt);
      })
      .out();
  define("aten::frobenius_norm.dim(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor")
      .doc("The Euclidean norm over the axes `dim`.")
      .body(+[](Val x, const Axes &axes, bool keep) { return vectorNorm(x, 2, axes, keep, std::nullopt); });
  define("aten::dist(Tensor self, Tensor other, Scalar p=2) -> Tensor")
      .doc("The vector norm of `self - other`.")
      .body(+[](Val a, Val b, double order) { return vectorNorm(a - b, order, std::nullopt, false, std::nullopt); });
}

void defineStatistics(OpSet &ops) {
  ops.function("gradus::root(Tensor x) -> Tensor")
      .doc("The square root that ends a norm or a deviation: its gradient at 0 is 0.")
      .body(+[](Val x) { return sqrt(x); })
      .grad(
          "x", +[](Val g, Val y, Val) {
            Val slope = g / (y * 2);
            return where(y == 0, 0, slope);
          });
  defineSpread(ops, "var", "The variance, over the count less the correction.", {false, false});
  defineSpread(ops, "std", "The standard deviation.", {true, false});
  defineSpread(ops, "var_mean", "The variance and the mean.", {false, true});
  defineSpread(ops, "std_mean", "The standard deviation and the mean.", {true, true});
  defineNorms(ops);
}

} // namespace gradus
