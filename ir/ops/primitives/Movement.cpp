#include "ir/ops/primitives/ShapeRules.h"

namespace gradus {
namespace {

Type typeOf(Builder &builder, DType dtype, const Dims &sizes) {
  Ints known;
  for (const Dim &size : sizes) {
    if (size.isStatic() && size.constant() < 0)
      fail(builder, "the shape {0} has a negative size", toString(sizes));
    known.push_back(size.orDynamic());
  }
  return Type::tensor(dtype, known);
}

Type resized(Val x, int64_t axis, const Dim &size) {
  Ints sizes(x.type().sizes());
  sizes[axis] = typeOf(x.builder(), x.dtype(), {size}).sizes()[0];
  return Type::tensor(x.dtype(), sizes);
}

/// Requires that `start + i * step`, for i below `count`, lies in [0, `size`), as far as that is known.
void requireInside(Val x, const Dim &start, const Dim &count, int64_t step, const Dim &size) {
  if (step == 0)
    fail(x, "the step must not be 0");
  if (!count.isStatic() || !size.isStatic() || count.constant() <= 0)
    return;
  int64_t reach = ((count - 1) * step).constant();
  bool fits = reach > -size.constant() && reach < size.constant();
  if (start.isStatic())
    for (Dim end : {start, start + reach})
      fits &= end.constant() >= 0 && end.constant() < size.constant();
  if (!fits)
    fail(x, "{0} elements from {1} in steps of {2} do not fit into {3}", count, start, step, size);
}

Val windowGradient(Val g, Val, Val x, int64_t axis, int64_t size, int64_t step, int64_t dilation) {
  constexpr int64_t MaxUnrolledTaps = 16;
  Dims flat = x.sizes();
  flat[axis] = g.size(axis) * size;
  if (size == 0)
    return fullLike(x, 0);
  if (step == size && dilation == 1)
    return embed(reshape(moveAxis(g, -1, axis + 1), flat), axis, 0, x.size(axis));
  g = widen(g);
  if (size <= MaxUnrolledTaps) {
    Val total;
    for (int64_t tap = 0; tap < size; ++tap) {
      Val part = embed(squeeze(slice(g, -1, tap, 1), {-1}), axis, tap * dilation, x.size(axis), step);
      total = total ? total + part : part;
    }
    return total;
  }
  Dims along(x.rank(), Dim(1));
  along[axis] = flat[axis];
  Val starts = indicesAlong(g, axis) * step;
  Val positions = reshape(starts + indicesAlong(g, -1) * dilation, along);
  Val values = reshape(moveAxis(g, -1, axis + 1), flat);
  return scatter(fullLike(widen(x), 0), positions, values, axis, Combine::Add);
}

void defineViews(OpSet &ops) {
  ops.primitive(Primitive::Reshape, "gradus::reshape(Tensor x, *, SymInt[] sizes) -> Tensor")
      .doc("The same elements in row-major order, under other sizes.")
      .shape([](Val x, const Dims &sizes) {
        Type type = typeOf(x.builder(), x.dtype(), sizes);
        if (type.isStatic() && x.type().isStatic() && checkedProduct(type.sizes()) != product(x.type().sizes()))
          fail(x, "{0} has {1} elements, so it cannot take the shape {2}", x, x.numel(), toString(sizes));
        return type;
      })
      .grad("x", [](Val g, Val, Val x) { return reshape(g, x.sizes()); });
  ops.primitive(Primitive::Permute, "gradus::permute(Tensor x, *, int[] order) -> Tensor")
      .doc("Axis i of the result is axis `order[i]` of `x`.")
      .shape([](Val x, const Ints &order) {
        Ints axes = range(x.rank()), sizes;
        if (!std::is_permutation(order.begin(), order.end(), axes.begin(), axes.end()))
          fail(x, "{0} is no order of the {1} dimensions of {2}", toString(order), x.rank(), x);
        for (int64_t axis : order)
          sizes.push_back(x.type().sizes()[axis]);
        return Type::tensor(x.dtype(), sizes);
      })
      .grad("x", [](Val g, Val, Val, const Ints &order) { return permute(g, inverseOrder(order)); });
  ops.primitive(Primitive::Expand, "gradus::expand(Tensor x, *, SymInt[] sizes) -> Tensor")
      .doc("Repeats the axes of size 1; the rank stays.")
      .shape([](Val x, const Dims &sizes) {
        if (!llvm::all_of_zip(x.type().sizes(), sizes, [](int64_t from, const Dim &to) {
              return from == 1 || from == Dynamic || !differ(from, to);
            }))
          fail(x, "{0} cannot be expanded to {1}", x, toString(sizes));
        return typeOf(x.builder(), x.dtype(), sizes);
      })
      .grad("x", [](Val g, Val, Val x) { return sumTo(g, x.sizes()); });
  ops.primitive(Primitive::Slice, "gradus::slice(Tensor x, *, int axis, SymInt start, SymInt size, int step) -> Tensor")
      .doc("The elements `start + i * step` along `axis`, for i below `size`.")
      .shape([](Val x, int64_t axis, Dim start, Dim size, int64_t step) {
        requireAxis(x, axis);
        requireInside(x, start, size, step, x.size(axis));
        return resized(x, axis, size);
      })
      .grad("x", [](Val g, Val, Val x, int64_t axis, Dim start, Dim, int64_t step) {
        return embed(g, axis, start, x.size(axis), step);
      });
  ops.primitive(Primitive::Window, "gradus::window(Tensor x, *, int axis, int size, int step, int dilation) -> Tensor")
      .doc("Sliding windows: element i of `axis` and j of a new last axis is element `i * step + j * dilation`.")
      .shape([](Val x, int64_t axis, int64_t size, int64_t step, int64_t dilation) {
        requireAxis(x, axis);
        if (size < 0 || step <= 0 || dilation <= 0)
          fail(x, "a window cannot have size {0}, step {1} and dilation {2}", size, step, dilation);
        Dim reach = size ? Dim(size - 1) * dilation + 1 : 0, spare = x.size(axis) - reach;
        if (spare.isStatic() && spare.constant() < 0)
          fail(x, "a window of {0} elements does not fit into the {1} of dimension {2}", reach, x.size(axis), axis);
        Ints sizes(resized(x, axis, spare / step + 1).sizes());
        sizes.push_back(size);
        return Type::tensor(x.dtype(), sizes);
      })
      .grad("x", windowGradient);
}

void defineSources(OpSet &ops) {
  ops.primitive(Primitive::Iota, "gradus::iota(*, SymInt size) -> Tensor")
      .doc("The `Long` vector 0, 1, ..., `size` - 1.")
      .differentiability(Differentiability::NotNeeded)
      .shape([](Builder &builder, Dim size) { return typeOf(builder, DType::Long, {size}); });
  ops.primitive(Primitive::Size, "gradus::size(Tensor x, *, int axis) -> Tensor")
      .doc("The size of an axis, as a 0-d `Long`.")
      .differentiability(Differentiability::NotNeeded)
      .shape([](Val x, int64_t axis) {
        requireAxis(x, axis);
        return Type::tensor(DType::Long, {});
      });
}

void defineCopies(OpSet &ops) {
  ops.primitive(Primitive::Pad,
                "gradus::pad(Tensor x, *, int axis, SymInt start, SymInt size, int step, Scalar fill) -> Tensor")
      .doc("`axis` grows to `size`; element i of `x` lands at `start + i * step`, and `fill` is everywhere else.")
      .shape([](Val x, int64_t axis, Dim start, Dim size, int64_t step, Scalar) {
        requireAxis(x, axis);
        Type type = resized(x, axis, size);
        requireInside(x, start, x.size(axis), step, size);
        return type;
      })
      .grad("x", [](Val g, Val, Val x, int64_t axis, Dim start, Dim, int64_t step) {
        return slice(g, axis, start, x.size(axis), step);
      });
  ops.primitive(Primitive::Concat, "gradus::concat(Tensor[] parts, *, int axis) -> Tensor")
      .doc("The parts one after the other along `axis`.")
      .shape([](Builder &builder, const Vals &parts, int64_t axis) {
        if (parts.empty())
          fail(builder, "expected at least one tensor");
        requireAxis(parts[0], axis);
        Ints sizes = commonSizes(parts, axis);
        for (Val part : llvm::drop_begin(parts)) {
          requireDType(part, parts[0].dtype());
          int64_t size = part.type().sizes()[axis];
          sizes[axis] = size == Dynamic || sizes[axis] == Dynamic ? Dynamic : (Dim(size) + sizes[axis]).constant();
        }
        return Type::tensor(parts[0].dtype(), sizes);
      })
      .grads([](const Vals &gs, const Vals &, const Vals &parts, int64_t axis) {
        Vals pieces;
        Dim start = 0;
        for (Val part : parts) {
          pieces.push_back(slice(gs[0], axis, start, part.size(axis)));
          start = start + part.size(axis);
        }
        return pieces;
      });
  ops.primitive(Primitive::Gather, "gradus::gather(Tensor x, Tensor index, *, int axis) -> Tensor")
      .doc("The elements of `x` at `index` along `axis`. An index is clamped into range.")
      .shape([](Val x, Val index, int64_t axis) {
        requireAxis(x, axis);
        requireDType(index, DType::Long);
        return Type::tensor(x.dtype(), commonSizes({index, x}, axis));
      })
      .grad("x", [](Val g, Val, Val x, Val index, int64_t axis) {
        return scatter(full(x.builder(), x.sizes(), 0, computeType(x.dtype())), index, g, axis, Combine::Add);
      });
  ops.primitive(Primitive::Scatter,
                "gradus::scatter(Tensor x, Tensor index, Tensor updates, *, int axis, str combine) -> Tensor")
      .doc("`x`, with `updates` combined into it at `index` along `axis`, in order. An index is clamped into range.")
      .shape([](Val x, Val index, Val updates, int64_t axis, StringRef combine) {
        requireAxis(x, axis);
        requireDType(index, DType::Long);
        requireDType(updates, x.dtype());
        parseCombine(x, combine);
        commonSizes({index, updates});
        return Type::tensor(x.dtype(), commonSizes({x, index, updates}, axis));
      })
      .grads([](const Vals &gs, const Vals &, Val x, Val index, Val, int64_t axis, StringRef name) {
        Combine combine = parseCombine(x, name);
        if (combine != Combine::Set && combine != Combine::Add)
          fail(x, "a scatter by {0} has no gradient", name);
        Val kept = combine == Combine::Add ? gs[0] : scatter(gs[0], index, x.builder().number(0), axis, Combine::Set);
        return Vals{kept, Val(), gather(gs[0], index, axis)};
      });
}

} // namespace

void defineMovementPrimitives(OpSet &ops) {
  defineViews(ops);
  defineSources(ops);
  defineCopies(ops);
}

} // namespace gradus
