#include "ir/evaluate/Kernels.h"
#include "ir/evaluate/Wide.h"

#include <numeric>

namespace gradus::reference {
namespace {

/// A `Bool` sum or product must not wrap back to false.
Combine combineFor(const Node &node, DType dtype) {
  Combine combine = combineOf(node);
  return dtype == DType::Bool && combine == Combine::Add ? Combine::Max : combine;
}

/// Calls `visit(first, stride)` for each run of elements along `axis`.
template <class F> void forEachLine(const Tensor &x, int64_t axis, F visit) {
  if (x.numel() == 0)
    return;
  auto [outer, size, inner] = AxisSplit(x.sizes(), axis);
  for (int64_t o = 0; o < outer; ++o)
    for (int64_t i = 0; i < inner; ++i)
      visit(o * size * inner + i, inner);
}

/// Adds the product of `a` (rows by depth) and `b` (depth by columns) to `c`. Every sum runs in the order of the depth.
template <class Wide>
void multiplyMatrices(const Wide *a, const Wide *b, Wide *c, int64_t rows, int64_t depth, int64_t columns) {
  // A block of `b` stays in the cache for all rows, and a short strip of `c` in registers for the block's depth.
  constexpr int64_t BlockDepth = 128, Strip = 16;
  for (int64_t firstK = 0; firstK < depth; firstK += BlockDepth) {
    int64_t lastK = std::min(depth, firstK + BlockDepth), j = 0;
    for (; j + Strip <= columns; j += Strip) {
      Wide block[BlockDepth][Strip];
      for (int64_t k = firstK; k < lastK; ++k)
        std::copy_n(b + k * columns + j, Strip, block[k - firstK]);
      for (int64_t i = 0; i < rows; ++i) {
        Wide sums[Strip];
        std::copy_n(c + i * columns + j, Strip, sums);
        for (int64_t k = firstK; k < lastK; ++k)
#pragma GCC unroll 16
          for (int64_t s = 0; s < Strip; ++s)
            sums[s] = plus(sums[s], times(a[i * depth + k], block[k - firstK][s]));
        std::copy_n(sums, Strip, c + i * columns + j);
      }
    }
    for (int64_t i = 0; i < rows; ++i)
      for (int64_t rest = j; rest < columns; ++rest) {
        Wide sum = c[i * columns + rest];
        for (int64_t k = firstK; k < lastK; ++k)
          sum = plus(sum, times(a[i * depth + k], b[k * columns + rest]));
        c[i * columns + rest] = sum;
      }
  }
}

Ints joined(std::initializer_list<ArrayRef<int64_t>> parts) {
  Ints all;
  for (ArrayRef<int64_t> part : parts)
    llvm::append_range(all, part);
  return all;
}

Ints pick(ArrayRef<int64_t> values, ArrayRef<int64_t> positions) {
  Ints picked;
  for (int64_t position : positions)
    picked.push_back(values[position]);
  return picked;
}

} // namespace

Tensor evaluateReduce(const Node &node, Operands operands) {
  const Tensor &x = operands[0];
  Ints axes = node.intsAttribute("axes"), sizes(x.sizes()), kept;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (llvm::is_contained(axes, axis))
      sizes[axis] = 1;
    else
      kept.push_back(axis);
  }
  Combine combine = combineFor(node, x.dtype());
  Tensor result = allocate(node, x.dtype(), sizes);
  if (x.numel() == 0)
    return Tensor::full(x.dtype(), sizes, identityOf(combine, x.dtype()));

  llvm::sort(axes);
  Tensor rows = permuted(x, joined({kept, axes}));
  withWide(x.dtype(), [&]<class Wide>(Wide) {
    std::vector<Wide> totals = wideBuffer(result.numel(), toWide<Wide>(identityOf(combine, x.dtype())));
    std::vector<Wide> row = wideBuffer<Wide>(x.numel() / totals.size());
    for (auto [position, total] : llvm::enumerate(totals)) {
      load(rows, position * row.size(), llvm::MutableArrayRef<Wide>(row));
      total = std::accumulate(row.begin(), row.end(), total, [&](Wide a, Wide b) { return combined(combine, a, b); });
    }
    store(ArrayRef<Wide>(totals), result, 0);
  });
  return result;
}

Tensor evaluateScan(const Node &node, Operands operands) {
  const Tensor &x = operands[0];
  int64_t axis = node.intAttribute("axis");
  Combine combine = combineFor(node, x.dtype());
  Tensor result(x.dtype(), x.sizes());
  withWide(x.dtype(), [&]<class Wide>(Wide) {
    std::vector<Wide> values = loadAll<Wide>(x);
    forEachLine(x, axis, [&](int64_t first, int64_t stride) {
      for (int64_t k = 1; k < x.sizes()[axis]; ++k)
        values[first + k * stride] = combined(combine, values[first + (k - 1) * stride], values[first + k * stride]);
    });
    store(ArrayRef<Wide>(values), result, 0);
  });
  return result;
}

Tensor evaluateArgsort(const Node &node, Operands operands) {
  const Tensor &x = operands[0];
  int64_t axis = node.intAttribute("axis");
  bool descending = node.attribute("descending")->scalar()->toBool();
  Tensor result(DType::Long, x.sizes());
  withWide(x.dtype(), [&]<class Wide>(Wide) {
    std::vector<Wide> values = loadAll<Wide>(x);
    std::vector<int64_t> order = wideBuffer<int64_t>(x.numel() ? x.sizes()[axis] : 0);
    forEachLine(x, axis, [&](int64_t first, int64_t stride) {
      std::iota(order.begin(), order.end(), int64_t{0});
      llvm::sort(order, [&](int64_t i, int64_t j) {
        Wide a = values[first + (descending ? j : i) * stride], b = values[first + (descending ? i : j) * stride];
        if (a == b || (std::isnan(a) && std::isnan(b)))
          return i < j;
        return a < b || std::isnan(b);
      });
      for (auto [k, index] : llvm::enumerate(order))
        result.dataAs<int64_t>()[first + k * stride] = index;
    });
  });
  return result;
}

/// Reorders the operands into a batch of matrices, multiplies these, and puts the axes back.
Tensor evaluateContract(const Node &node, Operands operands) {
  Tensor a = operands[0], b = operands[1];
  Ints axes = node.intsAttribute("axes"), aSizes(a.sizes()), bSizes(b.sizes()), sizes;
  Ints batch, rows, columns, depth;
  for (int64_t axis = 0; axis < a.rank(); ++axis) {
    int64_t &aSize = aSizes[axis], &bSize = bSizes[axis];
    if (aSize != bSize && aSize != 1 && bSize != 1)
      failAt(node, "the sizes {0} and {1} do not broadcast", toString(a.sizes()), toString(b.sizes()));
    sizes.push_back(aSize == 1 ? bSize : aSize);
    if (llvm::is_contained(axes, axis)) {
      aSize = bSize = std::exchange(sizes.back(), 1);
      depth.push_back(axis);
    } else {
      (aSize == bSize ? batch : aSize == 1 ? columns : rows).push_back(axis);
    }
  }
  DType dtype = node.output()->type.dtype();
  Tensor result = allocate(node, dtype, sizes);
  if (a.numel() == 0 || b.numel() == 0)
    return Tensor::full(dtype, sizes, 0);
  a = expanded(node, a, aSizes);
  b = expanded(node, b, bSizes);

  // The innermost loop runs along the columns, so those should be the longer side.
  if (product(pick(sizes, rows)) > product(pick(sizes, columns))) {
    std::swap(a, b);
    std::swap(rows, columns);
  }
  int64_t m = product(pick(sizes, rows)), n = product(pick(sizes, columns)), k = product(pick(aSizes, depth));
  withWide(dtype, [&]<class Wide>(Wide) {
    std::vector<Wide> left = loadAll<Wide>(permuted(a, joined({batch, rows, depth, columns})));
    std::vector<Wide> right = loadAll<Wide>(permuted(b, joined({batch, depth, columns, rows})));
    std::vector<Wide> sums = wideBuffer<Wide>(result.numel());
    for (int64_t i = 0, count = product(pick(sizes, batch)); i < count; ++i)
      multiplyMatrices(&left[i * m * k], &right[i * k * n], &sums[i * m * n], m, k, n);
    store(ArrayRef<Wide>(sums), result, 0);
  });

  Ints order = joined({batch, rows, columns, depth});
  return permuted(result.reshaped(pick(sizes, order)), inverseOrder(order));
}

} // namespace gradus::reference
