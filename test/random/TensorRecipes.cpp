#include "test/random/Recipes.h"

#include "ir/Tensor.h"

#include "llvm/Support/SaveAndRestore.h"

namespace gradus::test {
namespace {

Var unary(Writer &w) {
  Var x = w.floating();
  switch (w.below(8)) {
  case 0: return w.call(w.oneOf({"log", "sqrt", "rsqrt", "log1p", "reciprocal"}), {w.positive(x)});
  case 1: return w.call(w.oneOf({"exp", "expm1"}), {w.call("clamp", {x, -3.0, 1.5})});
  case 2: return w.call(w.oneOf({"floor", "ceil", "round", "sign", "trunc", "sin", "cos", "atan"}), {x});
  case 3: return w.call("pow", {w.positive(w.call("tanh", {x})), w.oneOf({2.0, 3.0, -1.0, 0.5, 1.7})});
  default:
    return w.call(
        w.oneOf({"relu", "relu", "tanh", "sigmoid", "gelu", "silu", "erf", "neg", "abs", "hardswish", "leaky_relu"}),
        {x});
  }
}

Var binary(Writer &w) {
  Var x = w.any(), y = w.broadcastable(w.oneIn(8) ? w.usualType : x.dtype, x.sizes);
  if (w.oneIn(2))
    std::swap(x, y);
  switch (w.below(8)) {
  case 0: return w.call(w.oneOf({"div", "div", "remainder", "fmod", "atan2"}), {x, w.positive(y)});
  case 1: return w.call("where", {w.mask(x.sizes), x, y});
  case 2: return w.call(w.oneOf({"maximum", "minimum"}), {x, y});
  case 3: return w.call("mul", {x, y});
  case 4: return w.call("masked_fill", {x, w.mask(x.sizes), -1});
  default: return w.call(w.oneOf({"add", "add", "sub"}), {x, y, w.oneOf({1, 1, 2})});
  }
}

Var conversion(Writer &w) {
  Var x = w.any();
  DType dtype = w.anyType();
  if (dtype == DType::Bool)
    return w.call(w.oneOf({"gt", "le", "ne", "eq", "lt"}), {x, w.broadcastable(x.dtype, x.sizes)});
  return w.call("to", {isInteger(dtype) ? w.call("mul", {x, 9}) : x, dtype, false, true, None});
}

Var integers(Writer &w) {
  DType dtype = w.oneOf({DType::Long, DType::Int, DType::Short, DType::Char, DType::Byte});
  Var x = w.like(dtype, w.any().sizes), y = w.broadcastable(dtype, x.sizes);
  switch (w.below(4)) {
  case 0: return w.call(w.oneOf({"div", "floor_divide", "remainder", "fmod"}), {x, w.call("bitwise_or", {y, 1})});
  case 1:
    return w.call(w.oneOf({"bitwise_left_shift", "bitwise_right_shift", "pow"}), {x, w.call("bitwise_and", {y, 1})});
  default: return w.call(w.oneOf({"bitwise_and", "bitwise_xor", "mul", "maximum", "logical_or"}), {x, y});
  }
}

Var factory(Writer &w) {
  Var x = w.any(1);
  int64_t size = x.sizes.back();
  Var made = w.oneIn(3)   ? w.call("full", {Ints{size}, 2, None, None, None, None})
             : w.oneIn(2) ? w.call("linspace", {-1.0, 2.0, size, None, None, None, None})
                          : w.call("remainder", {w.call("arange", {size, None, None, None, None}), 5});
  return w.call("mul", {x, made});
}

/// A view that can be written through.
Var plainView(Writer &w, const Var &x) {
  Writer::require(x.rank() > 0);
  int64_t axis = w.axisOf(x), size = x.sizes[axis];
  switch (w.below(7)) {
  case 0: return w.call("permute", {x, w.permutation(x.rank())});
  case 1: return w.call("transpose", {x, axis, w.axisOf(x)});
  case 2: return w.call("select", {x, axis, w.below(size)});
  case 3: return w.call("reshape", {x, w.factors(x.sizes, w.between(1, 4))});
  case 4:
    return w.oneIn(2) ? w.call("diagonal", {x, w.between(-1, 1), axis, w.axisOf(x)}) : w.call("unsqueeze", {x, axis});
  default:
    return w.call("slice", {x, axis, w.below(size / 2), size - w.below(size / 3), w.oneOf({1, 1, 1, 2, 3, 4, 7})});
  }
}

Var view(Writer &w) { return plainView(w, w.any(1)); }

Var rearrangement(Writer &w) {
  Var x = w.any(1);
  int64_t axis = w.axisOf(x), size = x.sizes[axis];
  Ints sizes = x.sizes, repeats(x.rank(), 1);
  repeats[axis] = w.between(2, 3);
  switch (w.below(9)) {
  case 0: return w.call("flip", {x, Ints{axis}});
  case 1: return w.call("roll", {x, Ints{w.between(-5, 5)}, Ints{axis}});
  case 2: return w.call("repeat", {x, repeats});
  case 3: return w.call("repeat_interleave", {x, repeats[axis], axis});
  case 4: return w.call("unfold", {x, axis, w.between(1, std::min<int64_t>(size, 5)), w.between(1, 3)});
  case 5: return w.call(w.oneOf({"tril", "triu"}), {x, w.between(-2, 2)});
  case 6: return w.call("flatten", {w.call("permute", {x, w.permutation(x.rank())}), axis, -1});
  case 7: return w.call("contiguous", {w.call("transpose", {x, axis, -1}), 0});
  default:
    sizes.insert(sizes.begin() + axis, w.between(2, 5));
    return w.call("expand", {w.call("unsqueeze", {x, axis}), sizes, false});
  }
}

/// A row or a range whose place only the run shows.
Var partAtRunTime(Writer &w, const Var &x) {
  Writer::require(x.rank() > 0);
  int64_t axis = w.axisOf(x), size = x.sizes[axis];
  Writer::require(size > 0);
  RuntimeInt place{w.trips.empty() ? w.callForNumber("Int", "int", {w.indices({}, size)})
                                   : w.callForNumber("remainder", "int", {w.trips.back(), size})};
  return w.call("select", {x, axis, place});
}

Var write(Writer &w) {
  if (w.writable.empty() || w.oneIn(3)) {
    Var x = w.any(1);
    w.writable.push_back(w.oneIn(2)   ? w.input("buffer", x.dtype, x.sizes)
                         : w.oneIn(2) ? w.call("clone", {x, None})
                                      : w.call("add", {x, x, 1}));
    if (w.oneIn(2))
      w.visible.push_back(w.call("mul", {w.writable.back(), x}));
  }
  Var base = w.writable[w.below(w.writable.size())], part = base;
  // A view that stays in sight must show later writes, and pass on those to itself.
  if (w.oneIn(3))
    w.visible.push_back(plainView(w, base));
  for (int64_t views = w.below(3); views > 0; --views)
    part = w.oneIn(5) ? partAtRunTime(w, part) : plainView(w, part);
  if (w.oneIn(3)) {
    w.visible.push_back(part);
    w.writable.push_back(part);
  }
  switch (w.below(10)) {
  case 0: w.call("fill_", {part, 2}); break;
  case 1: w.call("copy_", {part, w.broadcastable(w.usualType, part.sizes), false}); break;
  case 2: w.call(w.oneOf({"relu_", "neg_", "tanh_"}), {part}); break;
  case 3: w.call("masked_fill_", {part, w.mask(part.sizes), 1}); break;
  case 4: {
    Writer::require(part.rank() > 0);
    int64_t axis = w.axisOf(part);
    Ints sizes = part.sizes;
    sizes[axis] = w.extent(sizes[axis]);
    w.call("index_add_", {part, axis, w.indices({sizes[axis]}, part.sizes[axis]), w.like(part.dtype, sizes), 1});
    break;
  }
  case 5: w.call("copy_", {part, w.call("flip", {part, Ints{w.axisOf(part)}}), false}); break;
  case 6: w.call(w.oneOf({"mul_", "clamp_min_", "clamp_max_"}), {part, w.broadcastable(part.dtype, part.sizes)}); break;
  case 7: w.call("mul", {w.like(part.dtype, part.sizes), w.broadcastable(part.dtype, part.sizes), part}); break;
  case 8: w.call("zero_", {part}); break;
  default: w.call("add_", {part, w.broadcastable(part.dtype, part.sizes), 1});
  }
  return base;
}

Var reduction(Writer &w) {
  Var x = w.any(1);
  Ints axes = w.permutation(x.rank());
  axes.resize(w.oneIn(2) ? 1 : w.between(1, x.rank()));
  bool keeps = w.oneIn(2);
  Var result;
  switch (w.below(10)) {
  case 0: result = w.call(w.oneOf({"amax", "amin"}), {x, axes, keeps}); break;
  case 1: result = w.call("var", {w.asFloating(x), axes, false, keeps}); break;
  case 2: result = w.call("logsumexp", {w.asFloating(x), axes, keeps}); break;
  case 3: result = w.call(w.oneOf({"argmax", "argmin", "any", "all"}), {x, axes[0], keeps}); break;
  case 4: result = w.callForAll(w.oneOf({"max", "min"}), {x, axes[0], keeps}, 2)[0]; break;
  case 5:
    result = w.call("prod", {w.call("cos", {w.call("mul", {w.call("tanh", {x}), 0.1})}), axes[0], keeps, None});
    break;
  default: result = w.call(isFloating(x.dtype) && w.oneIn(2) ? "mean" : "sum", {x, axes, keeps, None});
  }
  return keeps && w.oneIn(2) ? w.call("sub", {x, result, 1}) : result;
}

Var scanOrSort(Writer &w) {
  Var x = w.any(1);
  int64_t axis = w.axisOf(x);
  switch (w.below(6)) {
  case 0: return w.callForAll("sort", {x, axis, w.oneIn(2)}, 2)[w.oneIn(4)];
  case 1: return w.callForAll("topk", {x, w.between(1, x.sizes[axis]), axis, w.oneIn(2), true}, 2)[0];
  case 2: return w.callForAll("cummax", {x, axis}, 2)[0];
  case 3: return w.call("cumprod", {w.call("cos", {w.call("mul", {w.call("tanh", {x}), 0.1})}), axis, None});
  default: return w.call("cumsum", {x, axis, None});
  }
}

Var concatenation(Writer &w) {
  Vars parts{w.any(1)};
  int64_t axis = w.axisOf(parts[0]);
  bool stacks = w.oneIn(4);
  for (int64_t count = w.between(1, 2); count > 0; --count) {
    Ints sizes = parts[0].sizes;
    sizes[axis] = stacks || w.oneIn(2) ? sizes[axis] : w.extent(sizes[axis]);
    Var part = w.like(parts[0].dtype, sizes);
    parts.insert(parts.begin() + w.below(parts.size() + 1), part);
  }
  return w.call(stacks ? "stack" : "cat", {parts, axis + (stacks && w.oneIn(2))});
}

Var padding(Writer &w) {
  bool isConstant = !w.oneIn(3);
  Var x = isConstant ? w.any(1) : w.ofRank(w.between(3, 4));
  Ints amounts;
  for (int64_t count = 2 * (isConstant ? w.between(1, x.rank()) : x.rank() - 2); count > 0; --count)
    amounts.push_back(w.between(isConstant ? -1 : 0, 3));
  if (isConstant)
    return w.call("constant_pad_nd", {x, amounts, w.below(2)});
  return w.call("pad", {x, amounts, w.oneOf({"reflect", "replicate", "circular"}), None});
}

Var indexing(Writer &w) {
  Var x = w.any(1);
  int64_t axis = w.axisOf(x), size = x.sizes[axis];
  Ints sizes = x.sizes;
  sizes[axis] = w.extent(size + 3);
  switch (w.below(8)) {
  case 0: return w.call("gather", {x, axis, w.indices(sizes, size), false});
  case 1: return w.call("index_select", {x, axis, w.indices({sizes[axis]}, size)});
  case 2: return w.call("scatter_add", {x, axis, w.indices(sizes, size), w.like(x.dtype, sizes)});
  case 3: return w.call("index_add", {x, axis, w.indices({sizes[axis]}, size), w.like(x.dtype, sizes), 1});
  case 4: return w.call("scatter", {x, axis, w.indices(sizes, size), 3});
  case 5:
    return w.call("scatter_reduce",
                  {x, axis, w.indices(sizes, size), w.like(x.dtype, sizes), w.oneOf({"amax", "amin", "sum"}), true});
  case 6: return partAtRunTime(w, x);
  default: return w.call("index", {x, Vars{w.indices(w.shape(w.between(1, 2), size + 3), x.sizes[0])}});
  }
}

/// Views and paddings of each other, which all become one index expression, and often back to the first shape.
Var viewChain(Writer &w) {
  Var first = w.any(1);
  llvm::SaveAndRestore scope(w.visible, {first});
  for (int64_t count = w.between(2, 4); count > 0; --count) {
    Var x = w.visible[0];
    Ints shift(2 * w.between(1, x.rank()));
    shift.back() = -(shift[shift.size() - 2] = w.between(-3, 3));
    w.visible = {w.oneIn(4)   ? w.call("constant_pad_nd", {x, shift, 1})
                 : w.oneIn(4) ? w.call("reshape", {x, w.factors(x.sizes, w.between(1, 3))})
                              : w.oneOf({view, view, rearrangement, padding})(w)};
  }
  Var last = w.visible[0];
  return product(last.sizes) == product(first.sizes) ? w.call("reshape", {last, first.sizes}) : last;
}

/// Passes through a size that the data decide.
Var selection(Writer &w) {
  Var x = w.floating(1), chosen = w.call("masked_select", {x, w.mask(x.sizes)});
  return w.call("mul", {x, w.call("tanh", {w.call("sum", {chosen, None})})});
}

/// What meant something else in an old version.
Var versioned(Writer &w) {
  Var x = w.any();
  switch (w.below(6)) {
  case 0: return w.call("div", {w.like(DType::Long, x.sizes), w.oneOf<Operand>({2, -3, 2.0})});
  case 1: return w.call("div", {x, w.call("bitwise_or", {w.broadcastable(DType::Int, x.sizes), 1})});
  case 2: return w.call("div_", {w.call("add", {x, x, 1}), 3});
  case 3:
    return w.call("mul", {x, w.call("full", {x.sizes, w.oneOf<Operand>({3, true, 0.5}), None, None, None, None})});
  case 4: {
    Operand steps = w.oneIn(2) ? Operand(None) : Operand(7);
    Var points = w.oneIn(2) ? w.call("linspace", {-1, 0.5, steps, None, None, None, None})
                            : w.call("logspace", {-2, 0.5, steps, 2.0, None, None, None, None});
    return w.call("mul", {x, w.call("mean", {points, None})});
  }
  default: return w.call("gelu", {w.asFloating(x)});
  }
}

constexpr Recipe Recipes[] = {
    {"unary", 10, unary},
    {"binary", 12, binary},
    {"conversion", 3, conversion},
    {"integers", 1, integers},
    {"factory", 1, factory},
    {"versioned", 1, versioned},
    {"view", 8, view},
    {"view chain", 6, viewChain},
    {"rearrangement", 6, rearrangement},
    {"write", 5, write},
    {"reduction", 8, reduction},
    {"scan or sort", 2, scanOrSort},
    {"concatenation", 3, concatenation},
    {"padding", 3, padding},
    {"indexing", 4, indexing},
    {"selection", 1, selection},
};

} // namespace

ArrayRef<Recipe> tensorRecipes() { return Recipes; }

} // namespace gradus::test
