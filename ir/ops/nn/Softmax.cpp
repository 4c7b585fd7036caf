#include "ir/ops/nn/Layers.h"

namespace gradus {

static SoftmaxTerms termsBelow(Val greatest, Val x, int64_t axis) {
  Val exponentials = exp(x - greatest);
  return {greatest, exponentials, sum(exponentials, {axis})};
}

SoftmaxTerms softmaxTerms(Val x, int64_t axis) { return termsBelow(reduce(x, {axis}, Combine::Max), x, axis); }

static Val softmax(Val x, Axis axis, bool masked) {
  if (!masked) {
    SoftmaxTerms terms = softmaxTerms(x, axis);
    return terms.exponentials * (1 / terms.total);
  }
  Val greatest = reduce(x, {axis}, Combine::Max);
  SoftmaxTerms terms = termsBelow(where(greatest == -formulas::Infinity, 0, greatest), x, axis);
  return terms.exponentials * terms.inverseTotal();
}

static Val logSoftmax(Val x, Axis axis) {
  SoftmaxTerms terms = softmaxTerms(x, axis);
  Val shifted = x - terms.greatest;
  return shifted - log(terms.total);
}

template <bool Logarithm> static Val normalizeAs(Val input, Axis axis, std::optional<DType> dtype) {
  Val x = dtype ? convert(input, *dtype) : input;
  requireFloating(x);
  Val wide = widen(formulas::withAxis(x));
  Val y = Logarithm ? x.builder().call("gradus::log_softmax", {wide, axis.index})
                    : x.builder().call("gradus::softmax", {wide, axis.index, false});
  return reshape(convert(y, x.dtype()), x.sizes());
}

template <bool Logarithm> static Val normalizeWidening(Val x, Axis axis, bool toFloat) {
  return normalizeAs<Logarithm>(x, axis, toFloat ? DType::Float : x.dtype());
}

void defineSoftmax(OpSet &ops) {
  ops.function("gradus::softmax(Tensor x, *, int axis, bool masked) -> Tensor")
      .doc("Exponentials that sum to 1 along `axis`. With `masked`, a row of `-inf` gives zeros and not NaN.")
      .body(softmax)
      .grad("x", [](Val g, Val y, Val, int64_t axis) { return y * (g - sum(g * y, {axis})); });
  ops.function("gradus::log_softmax(Tensor x, *, int axis) -> Tensor")
      .doc("The logarithm of the softmax along `axis`.")
      .body(logSoftmax)
      .grad("x", [](Val g, Val y, Val, int64_t axis) {
        Val total = sum(g, {axis});
        return g - exp(y) * total;
      });

  ops.composite("aten::softmax.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor")
      .overload("aten::special_softmax(Tensor self, int dim, ScalarType? dtype=None) -> Tensor")
      .doc("Exponentials, scaled to sum to 1 along `dim`.")
      .autocast(Autocast::Fp32)
      .out()
      .body(normalizeAs<false>);
  ops.composite("aten::log_softmax.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor")
      .overload("aten::special_log_softmax(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor")
      .doc("The logarithm of `softmax`, without underflow.")
      .autocast(Autocast::Fp32)
      .out()
      .body(normalizeAs<true>);
  ops.composite("aten::_softmax(Tensor self, int dim, bool half_to_float) -> Tensor")
      .doc("`softmax`, in `Float` if `half_to_float` is set.")
      .autocast(Autocast::Fp32)
      .body(normalizeWidening<false>);
  ops.composite("aten::_log_softmax(Tensor self, int dim, bool half_to_float) -> Tensor")
      .doc("`log_softmax`, in `Float` if `half_to_float` is set.")
      .autocast(Autocast::Fp32)
      .body(normalizeWidening<true>);
}

} // namespace gradus
