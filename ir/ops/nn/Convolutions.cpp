#include "ir/ops/nn/Sliding.h"

namespace gradus {
namespace {

Sliding slidingOf(Val weight, const Ints &stride, const Ints &padding, const Ints &dilation) {
  requireRank(weight, 3, 5);
  return {weight.builder(), weight.rank() - 2, lastExtents(weight, weight.rank() - 2), stride, padding, dilation};
}

Ints transposedSizes(Val x, const Sliding &sliding, const Ints &outputPadding) {
  Ints extra = perAxis(x.builder(), "output padding", outputPadding, sliding.rank(), 0), sizes = sliding.sizesIn(x);
  for (auto [axis, size] : llvm::enumerate(sizes)) {
    if (extra[axis] >= std::max(sliding.stride[axis], sliding.dilation[axis]))
      fail(x, "the output padding {0} must be below the stride {1} or the dilation {2}", toString(extra),
           toString(sliding.stride), toString(sliding.dilation));
    size = (Dim(size - 1) * sliding.stride[axis] + sliding.reach(axis) - 2 * sliding.padding[axis] + extra[axis])
               .constant();
    if (size <= 0)
      fail(x, "the padding {0} leaves nothing of the output for {1}", toString(sliding.padding), x);
  }
  return sizes;
}

Val convolve(Val x, Val weight, OptionalVal bias, Ints stride, Ints padding, Ints dilation, bool transposed,
             Ints outputPadding, int64_t groups) {
  Sliding sliding = slidingOf(weight, stride, padding, dilation);
  requireRank(x, weight.rank());
  requireSameType(x, weight);
  typeIn(Domain::Numeric, x.dtype(), x.builder());
  if (llvm::is_contained(sliding.sizesIn(x), 0) && x.size(0) != 0)
    fail(x, "{0} has the sizes {1}, but only its batch may be empty", x, toString(x.sizes()));
  Arg::List args = {x, weight, sliding.stride, sliding.padding, sliding.dilation, groups};
  if (transposed)
    args.insert(args.begin() + 2, transposedSizes(x, sliding, outputPadding));
  Val y = x.builder().call(transposed ? "gradus::convolution_input" : "gradus::convolution", args);
  if (bias) {
    requireSameType(x, *bias);
    requireSizes(*bias, {y.size(1)});
    y = y + alongAxis(widen(*bias), 1, y.rank());
  }
  return convert(y, x.dtype());
}

/// Takes the padding as a list, or as `valid` or `same`.
Val convolveWithAnyPadding(Val x, Val weight, OptionalVal bias, Ints stride, Arg mode, Ints dilation, int64_t groups) {
  if (!mode.string())
    return convolve(x, weight, bias, stride, detail::readArg<Ints>(x.builder(), mode, 0), dilation, false, {0}, groups);
  Sliding sliding = slidingOf(weight, stride, {0}, dilation);
  requireRank(x, weight.rank());
  if (*mode.string() == "same") {
    if (sliding.stride != Ints(sliding.rank(), 1))
      fail(x, "the padding 'same' needs a stride of 1, not {0}", toString(sliding.stride));
    for (auto [axis, padding] : llvm::enumerate(sliding.padding)) {
      padding = (sliding.reach(axis) - 1) / 2;
      x = pad(x, 2 + axis, 0, (sliding.reach(axis) - 1) % 2);
    }
  } else if (*mode.string() != "valid") {
    fail(x, "the padding is '{0}', but must be 'valid' or 'same'", *mode.string());
  }
  return convolve(x, weight, bias, stride, sliding.padding, dilation, false, {0}, groups);
}

/// Applies `layer` to an input with `spatial` axes after its channels, whether or not it has a batch axis.
Val withBatch(Val x, int64_t spatial, function_ref<Val(Val)> layer) {
  requireRank(x, spatial + 1, spatial + 2);
  return x.rank() == spatial + 2 ? layer(x) : squeeze(layer(unsqueeze(x, 0)), {0});
}

void defineForRank(OpSet &ops, int64_t spatial) {
  ops.composite(gradus::format("aten::conv{0}d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[{0}] stride=1, "
                               "SymInt[{0}] padding=0, SymInt[{0}] dilation=1, SymInt groups=1) -> Tensor",
                               spatial))
      .overload(gradus::format("aten::conv{0}d.padding(Tensor input, Tensor weight, Tensor? bias=None, SymInt[{0}] "
                               "stride=1, str padding='valid', SymInt[{0}] dilation=1, SymInt groups=1) -> Tensor",
                               spatial))
      .doc(gradus::format("A {0}-d convolution, with or without a batch axis.", spatial))
      .autocast(Autocast::Lower)
      .body([=](Val input, Val weight, OptionalVal bias, Ints stride, Arg padding, Ints dilation, int64_t groups) {
        return withBatch(input, spatial, [&](Val x) {
          return convolveWithAnyPadding(x, weight, bias, stride, padding, dilation, groups);
        });
      });
  ops.composite(gradus::format("aten::conv_transpose{0}d{1}(Tensor input, Tensor weight, Tensor? bias=None, "
                               "SymInt[{0}] stride=1, SymInt[{0}] padding=0, SymInt[{0}] output_padding=0, "
                               "SymInt groups=1, SymInt[{0}] dilation=1) -> Tensor",
                               spatial, spatial > 1 ? ".input" : ""))
      .doc(gradus::format("A transposed {0}-d convolution, with or without a batch axis.", spatial))
      .autocast(Autocast::Lower)
      .body([=](Val input, Val weight, OptionalVal bias, Ints stride, Ints padding, Ints outputPadding, int64_t groups,
                Ints dilation) {
        return withBatch(input, spatial, [&](Val x) {
          return convolve(x, weight, bias, stride, padding, dilation, true, outputPadding, groups);
        });
      });
}

} // namespace

void defineConvolutions(OpSet &ops) {
  StringRef shared = "Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] padding, SymInt[] dilation, "
                     "bool transposed, SymInt[] output_padding, SymInt groups";
  StringRef hints = "bool benchmark, bool deterministic, bool cudnn_enabled";
  ops.composite(gradus::format("aten::convolution({0}) -> Tensor", shared))
      .overload(gradus::format("aten::_convolution({0}, {1}, bool allow_tf32) -> Tensor", shared, hints))
      .overload(gradus::format("aten::_convolution.deprecated({0}, {1}) -> Tensor", shared, hints))
      .doc("A convolution or a transposed one, over 1 to 3 spatial axes.")
      .autocast(Autocast::Lower)
      .body(convolve);
  ops.composite("aten::_convolution_mode(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, str padding, "
                "SymInt[] dilation, SymInt groups) -> Tensor")
      .doc("A convolution whose padding is `valid` (none) or `same` (keeps the sizes).")
      .autocast(Autocast::Lower)
      .body(convolveWithAnyPadding);
  for (int64_t spatial : {1, 2, 3})
    defineForRank(ops, spatial);
}

} // namespace gradus
