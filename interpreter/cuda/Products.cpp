#include "interpreter/cuda/Products.h"

#include "interpreter/cuda/Grids.h"

namespace gradus::cuda {
namespace {

/// Loop variables that act as one axis of a matrix, outermost first.
using Axis = SmallVector<int>;

class ProductLowering {
public:
  ProductLowering(Plan &plan, const Node &kernel, Grid whole)
      : plan(plan), kernel(kernel), grid(std::move(whole)), stage(grid.stage), left(stage.accumulators[0].term),
        right(stage.accumulators[0].factor) {
    for (int variable : stage.rows)
      (!has(right, variable) ? m : has(left, variable) ? batch : n).push_back(variable);
    // The rows are ordered as the result is, and cuBLASLt's result is contiguous along m.
    if (!n.empty() && n.back() == stage.rows.back()) {
      std::swap(m, n);
      std::swap(left, right);
    }
  }

  bool isWorthACall() const {
    constexpr int64_t MinMultiplications = 4096, MaxBatch = 65535;
    int64_t rows = stage.extent(m), columns = stage.extent(n), terms = stage.extent(stage.inner);
    return std::min({rows, columns, terms}) > 1 && paddedRow(std::max({rows, columns, terms})) <= INT32_MAX &&
           1.0 * rows * columns * terms >= MinMultiplications && stage.extent(batch) <= MaxBatch;
  }

  /// Gives whether cuBLASLt has an algorithm. If not, the jobs that it added are to be dropped.
  bool run(ProductTest isSupported, bool mayAddBias) {
    Axis k = stage.inner;
    product = {stage.exprs[left].dtype, stage.accumulators[0].dtype, stage.extent(m), stage.extent(n),
               stage.extent(k),         stage.extent(batch)};
    product.a = operand(left, m, k);
    product.b = operand(right, k, n);
    std::optional<Store> raw;
    if (!storeDirectly(mayAddBias)) {
      raw = temporary(product.resultType, n, m, /*isWritten=*/true);
      product.d = *asMatrix(raw->index, m, n);
    }
    plan.jobs.push_back({&kernel, product, accesses});
    if (raw)
      addEpilogue(*raw);
    return isSupported(product, accesses);
  }

private:
  void addEpilogue(const Store &raw) {
    for (Expr &expr : stage.exprs)
      if (expr.kind == Expr::Accumulator)
        expr = loadOf(stage, raw.slot, raw.index);
    addMap(stage.rows, stage.stores);
  }

  bool has(int expr, int variable) const { return stage.exprs[expr].variables & only(variable); }

  Axis joined(const Axis &outer, const Axis &inner) const {
    Axis all = batch;
    all.append(outer);
    all.append(inner);
    return all;
  }

  std::optional<int64_t> strideOf(const Index &index, const Axis &axis) const {
    int64_t stride = axis.empty() ? 0 : index.factorOf(axis.back());
    Index expected = densePosition(stage, axis) * stride;
    bool isEven = llvm::all_of(
        axis, [&](int variable) { return stage.strideOf(index, variable) == expected.factorOf(variable); });
    return isEven && (stride > 0 || axis.empty()) ? std::optional(stride) : std::nullopt;
  }

  std::optional<Product::Matrix> asMatrix(const Index &index, const Axis &rows, const Axis &columns) const {
    std::optional<int64_t> down = strideOf(index, rows), across = strideOf(index, columns),
                           deep = strideOf(index, batch);
    if (!down || !across || !deep || std::max(*down, *across) > INT32_MAX ||
        index.terms().size() != joined(rows, columns).size())
      return std::nullopt;
    if (*down == 1 && *across >= stage.extent(rows))
      return Product::Matrix{false, *across, *deep};
    if (*across == 1 && *down >= stage.extent(columns))
      return Product::Matrix{true, *down, *deep};
    return std::nullopt;
  }

  void access(int slot, int64_t start, bool isWritten) {
    accesses.push_back(
        {grid.buffers[slot], (stage.slots[slot].offset + start) * byteSize(stage.slots[slot].dtype), isWritten});
  }

  void addMap(const Axis &rows, ArrayRef<Store> stores) {
    Grid map = grid;
    map.stage.kind = Stage::Map;
    map.stage.rows = rows;
    map.stage.inner.clear();
    map.stage.accumulators.clear();
    map.stage.stores.assign(stores.begin(), stores.end());
    addGrids(plan, kernel, std::move(map));
  }

  /// New matrices that are contiguous along `inner`, which become the next access.
  Store temporary(DType dtype, const Axis &outer, const Axis &inner, bool isWritten) {
    Axis lines = joined(outer, {});
    int64_t leading = paddedRow(stage.extent(inner));
    int slot = addTemporary(plan, grid, dtype, stage.extent(lines) * leading);
    access(slot, 0, isWritten);
    return {slot, densePosition(stage, lines) * leading + densePosition(stage, inner)};
  }

  Index materialize(int expr, const Axis &outer, const Axis &inner) {
    Store store = temporary(stage.exprs[expr].dtype, outer, inner, /*isWritten=*/false);
    store.value = expr;
    addMap(joined(outer, inner), store);
    return store.index;
  }

  Product::Matrix operand(int expr, const Axis &rows, const Axis &columns) {
    const Expr &load = stage.exprs[expr];
    if (load.kind == Expr::Load && load.operands.empty())
      if (std::optional<Product::Matrix> matrix = asMatrix(load.index, rows, columns)) {
        access(load.source, load.index.constant, false);
        return *matrix;
      }
    const Expr *source = stage.loadUnder(expr);
    bool liesByColumns = source && stage.strideOf(source->index, rows.back()) == 1;
    return *asMatrix(liesByColumns ? materialize(expr, columns, rows) : materialize(expr, rows, columns), rows,
                     columns);
  }

  /// What `expr` converts from `dtype`, or else `expr`.
  int before(int expr, DType dtype) const {
    const Expr &outer = stage.exprs[expr];
    bool converts = outer.primitive == Primitive::Convert && stage.exprs[outer.operands[0]].dtype == dtype;
    return converts ? outer.operands[0] : expr;
  }

  /// What `sum` adds to the accumulator if cuBLASLt can do that, else -1.
  int biasOf(const Expr &sum, const Product::Matrix &result) const {
    // Some releases fail only at the launch when a product with a bias has very many columns.
    constexpr int64_t VectorBytes = 16, MaxColumns = 1 << 18;
    if (sum.primitive != Primitive::Add || sum.dtype != product.resultType || !batch.empty() ||
        product.n > MaxColumns || stage.exprs[sum.operands[0]].kind != Expr::Accumulator)
      return -1;
    int bias = before(sum.operands[1], product.dtype);
    // Not every alignment has a kernel with a bias.
    int64_t strides = product.a.leading | product.b.leading | result.leading | product.m | product.k;
    bool isAligned =
        (strides * byteSize(product.dtype) | accesses[0].byteOffset | accesses[1].byteOffset) % VectorBytes == 0;
    bool isColumn = stage.exprs[bias].variables == stage.variablesOf(densePosition(stage, m));
    return isAligned && isColumn && stage.exprs[bias].dtype == product.dtype ? bias : -1;
  }

  bool storeDirectly(bool mayAddBias) {
    Store store = stage.stores[0];
    std::optional<Product::Matrix> result = asMatrix(store.index, m, n);
    DType stored = stage.exprs[store.value].dtype;
    if (stage.stores.size() > 1 || !result || result->isTransposed ||
        (stored != product.dtype && stored != product.resultType))
      return false;
    const Expr &sum = stage.exprs[before(store.value, product.resultType)];
    int bias = mayAddBias && stored == product.dtype ? biasOf(sum, *result) : -1;
    if (bias < 0 && sum.kind != Expr::Accumulator)
      return false;
    product.d = *result;
    product.resultType = stored;
    product.hasBias = bias >= 0;
    access(store.slot, store.index.constant, true);
    if (!product.hasBias)
      return true;
    const Expr &load = stage.exprs[bias];
    if (load.kind == Expr::Load && load.operands.empty() &&
        load.index + stage.slots[load.source].offset == densePosition(stage, m))
      access(load.source, load.index.constant, false);
    else
      materialize(bias, {}, m);
    return true;
  }

  Plan &plan;
  const Node &kernel;
  Grid grid;
  Stage &stage;
  int left, right;
  Axis batch, m, n;
  Product product;
  SmallVector<Access> accesses;
};

} // namespace

bool addProduct(Plan &plan, const Node &kernel, const Grid &grid, ProductTest isSupported) {
  ArrayRef<Accumulator> sums = grid.stage.accumulators;
  if (sums.size() != 1 || sums[0].factor < 0 || !isFloating(sums[0].dtype))
    return false;
  size_t earlierJobs = plan.jobs.size();
  for (bool mayAddBias : {true, false}) {
    ProductLowering lowering(plan, kernel, grid);
    if (lowering.isWorthACall() && lowering.run(isSupported, mayAddBias))
      return true;
    plan.jobs.resize(earlierJobs);
  }
  return false;
}

} // namespace gradus::cuda
