#include "ir/ops/nn/Layers.h"

#include "llvm/ADT/StringSwitch.h"

namespace gradus {
namespace {

enum class Border : uint8_t { Reflect, Replicate, Circular };

void requirePairs(Val x, const Ints &amounts) {
  if (amounts.size() % 2 != 0 || amounts.size() / 2 > x.rank())
    fail(x, "the padding {0} must be pairs, at most one for each of the {1} axes of {2}", toString(amounts), x.rank(),
         x);
}

Val crop(Val x, int64_t axis, int64_t before, int64_t after) {
  return pad(x, axis, std::min<int64_t>(before, 0), std::min<int64_t>(after, 0));
}

Val padConstant(Val x, Ints amounts, Scalar fill) {
  requirePairs(x, amounts);
  for (int64_t pair : range(amounts.size() / 2)) {
    int64_t axis = x.rank() - 1 - pair, before = amounts[2 * pair], after = amounts[2 * pair + 1];
    x = pad(crop(x, axis, before, after), axis, std::max<int64_t>(before, 0), std::max<int64_t>(after, 0), fill);
  }
  return x;
}

/// The `count` elements that go before the start of `axis`, or after its end.
Val margin(Val x, int64_t axis, Border border, int64_t count, bool atEnd) {
  int64_t size = x.extent(axis);
  if (border == Border::Replicate)
    return broadcastTo(slice(x, axis, atEnd ? size - 1 : 0, 1), sizesWith(x, axis, count));
  int64_t most = border == Border::Reflect ? size - 1 : size;
  if (count > most)
    fail(x, "axis {0} of {1} has size {2}, so its padding may be at most {3}, not {4}", axis, x, size, most, count);
  if (border == Border::Reflect)
    return slice(x, axis, atEnd ? size - 2 : count, count, -1);
  return slice(x, axis, atEnd ? 0 : size - count, count);
}

Val padFromInside(Val x, const Ints &amounts, Border border) {
  requirePairs(x, amounts);
  int64_t spatial = amounts.size() / 2;
  if (spatial < 1 || spatial > 3)
    fail(x, "the padding {0} must be for 1 to 3 axes, unless its mode is 'constant'", toString(amounts));
  requireRank(x, spatial + 1, spatial + 2);
  for (int64_t pair : range(spatial)) {
    int64_t axis = x.rank() - 1 - pair, before = amounts[2 * pair], after = amounts[2 * pair + 1];
    // A negative amount removes elements: before wrapping round, but after the other kinds have read them.
    if (border == Border::Circular)
      x = crop(x, axis, before, after);
    Vals parts = {x};
    if (before > 0)
      parts.insert(parts.begin(), margin(x, axis, border, before, false));
    if (after > 0)
      parts.push_back(margin(x, axis, border, after, true));
    x = concat(parts, axis);
    if (border != Border::Circular)
      x = crop(x, axis, before, after);
  }
  return x;
}

Val padByMode(Val x, Ints amounts, StringRef mode, std::optional<double> fill) {
  if (mode == "constant")
    return padConstant(x, amounts, fill.value_or(0));
  std::optional<Border> border = llvm::StringSwitch<std::optional<Border>>(mode)
                                     .Case("reflect", Border::Reflect)
                                     .Case("replicate", Border::Replicate)
                                     .Case("circular", Border::Circular)
                                     .Default(std::nullopt);
  if (!border)
    fail(x, "the mode is '{0}', but must be 'constant', 'reflect', 'replicate' or 'circular'", mode);
  if (fill.value_or(0) != 0)
    fail(x, "the mode '{0}' takes no value", mode);
  return padFromInside(x, amounts, *border);
}

} // namespace

void definePadding(OpSet &ops) {
  ops.composite("aten::pad(Tensor self, SymInt[] pad, str mode='constant', float? value=None) -> Tensor")
      .doc("Pads by a pair of amounts for each axis, from the last: `constant`, `reflect`, `replicate` or `circular`.")
      .body(padByMode);
  ops.composite("aten::constant_pad_nd(Tensor self, SymInt[] pad, Scalar value=0) -> Tensor")
      .doc("Pads with `value`; a negative amount removes elements.")
      .body(padConstant);
  auto define = [&](StringRef name, int64_t spatial, Border border, StringRef doc) {
    ops.composite(
           gradus::format("aten::{0}_pad{1}d(Tensor self, SymInt[{2}] padding) -> Tensor", name, spatial, 2 * spatial))
        .doc(doc)
        .out()
        .body([=](Val x, Ints amounts) {
          if (amounts.size() != 2 * spatial)
            fail(x, "the padding {0} must have {1} entries", toString(amounts), 2 * spatial);
          return padFromInside(x, amounts, border);
        });
  };
  for (int64_t spatial : {1, 2, 3}) {
    define("reflection", spatial, Border::Reflect, "Pads with the mirror image, without repeating the edge.");
    define("replication", spatial, Border::Replicate, "Pads by repeating the edge.");
  }
}

} // namespace gradus
