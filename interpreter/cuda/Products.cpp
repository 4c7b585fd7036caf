#include "interpreter/cuda/Products.h"

#include "interpreter/cuda/Grids.h"

#include <numeric>

namespace gradus::cuda {
namespace {

/// Loop variables that act as one axis of a matrix, outermost first.
using Axis = SmallVector<int>;

/// The most that cuBLASLt is asked to do to the sums.
enum class Epilogue : uint8_t { Rounding, Bias, Relu };

/// Not every alignment has a kernel with a bias or a ReLU.
constexpr int64_t EpilogueAlignment = 16;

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
  bool run(SupportTest isSupported, Epilogue most) {
    Axis k = stage.inner;
    product = {stage.exprs[left].dtype, stage.accumulators[0].dtype, stage.extent(m), stage.extent(n),
               stage.extent(k),         stage.extent(batch)};
    product.a = aligned(operand(left, m, k), product.dtype);
    product.b = aligned(operand(right, k, n), product.dtype);
    auto [last, bias] = takeEpilogue(mayHaveEpilogue() ? most : Epilogue::Rounding);
    product.resultType = stage.exprs[last].dtype;
    Store result = placeResult(last);
    product.d = aligned(*asMatrix(result.index, m, n), product.resultType);
    if (product.hasBias)
      accessBias(bias);
    plan.jobs.push_back({&kernel, LibraryWork(product), accesses});
    stage.exprs[last] = loadOf(stage, result.slot, result.index);
    if (!stage.stores.empty())
      addMap(stage.rows, stage.stores);
    return isSupported(product);
  }

private:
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

  /// For the matrix of the last access.
  Product::Matrix aligned(Product::Matrix matrix, DType dtype) const {
    matrix.alignment = std::gcd(std::gcd(BufferAlignment, accesses.back().byteOffset),
                                std::gcd(matrix.leading, matrix.batchStride) * byteSize(dtype));
    return matrix;
  }

  bool mayHaveEpilogue() const {
    // Some releases fail only at the launch when such a product has very many columns.
    constexpr int64_t MaxColumns = 1 << 18;
    int64_t bytes = (product.m | product.k) * byteSize(product.dtype) | product.a.alignment | product.b.alignment;
    return batch.empty() && product.n <= MaxColumns && bytes % EpilogueAlignment == 0;
  }

  /// The only reader of `expr`, if that applies `primitive` and gives `dtype`. Else, and for an `expr` of -1, -1.
  int follow(int expr, Primitive primitive, DType dtype) const {
    auto reads = [&](const Expr &other) { return llvm::is_contained(other.operands, expr); };
    auto reader = llvm::find_if(stage.exprs, reads);
    bool isOnlyOne = llvm::count_if(stage.exprs, reads) == 1 && !llvm::is_contained(stage.storedRoots(), expr);
    return isOnlyOne && reader->primitive == primitive && reader->dtype == dtype ? reader - stage.exprs.begin() : -1;
  }

  /// Follows a conversion to `dtype`, if one is needed.
  int followTo(int expr, DType dtype) const {
    return expr < 0 || stage.exprs[expr].dtype == dtype ? expr : follow(expr, Primitive::Convert, dtype);
  }

  int otherOperand(int expr, int operand) const {
    return stage.exprs[expr].operands[stage.exprs[expr].operands[0] == operand];
  }

  /// What `sum` adds to `sums`, if that has the operands' type and differs just by row. Else -1.
  int biasOf(int sum, int sums) const {
    int bias = otherOperand(sum, sums);
    if (stage.exprs[bias].primitive == Primitive::Convert && stage.exprs[bias].dtype != product.dtype)
      bias = stage.exprs[bias].operands[0];
    const Expr &found = stage.exprs[bias];
    return found.dtype == product.dtype && found.variables == stage.variablesOf(densePosition(stage, m)) ? bias : -1;
  }

  /// The ReLU of `expr` in the same type, or -1.
  int reluOf(int expr) const {
    for (DType dtype : {product.dtype, computeType(product.dtype)}) {
      int operand = followTo(expr, dtype), maximum = follow(operand, Primitive::Max, dtype);
      if (maximum < 0)
        continue;
      const Expr &floor = stage.exprs[otherOperand(maximum, operand)];
      return floor.kind == Expr::Constant && floor.value.toDouble() == 0 ? followTo(maximum, product.dtype) : -1;
    }
    return -1;
  }

  /// Gives the last expression that cuBLASLt computes, through which alone the stores need the sums, and the bias. A
  /// bias must have the result's type, and a ReLU gives the same before the rounding as after.
  std::pair<int, int> takeEpilogue(Epilogue most) {
    auto isSums = [](const Expr &expr) { return expr.kind == Expr::Accumulator; };
    int sums = llvm::find_if(stage.exprs, isSums) - stage.exprs.begin();
    int sum = most >= Epilogue::Bias ? follow(sums, Primitive::Add, product.resultType) : -1;
    int bias = sum < 0 ? -1 : biasOf(sum, sums);
    int rounded = followTo(bias < 0 ? sums : sum, product.dtype);
    if (rounded < 0)
      return {sums, -1};
    int relu = most >= Epilogue::Relu ? reluOf(rounded) : -1;
    product.hasBias = bias >= 0;
    product.hasRelu = relu >= 0;
    return {product.hasRelu ? relu : rounded, bias};
  }

  /// Takes over a store of `expr` that cuBLASLt can do, or else makes a temporary.
  Store placeResult(int expr) {
    auto *found = llvm::find_if(stage.stores, [&](const Store &store) {
      std::optional<Product::Matrix> matrix = asMatrix(store.index, m, n);
      if (store.value != expr || !matrix || matrix->isTransposed)
        return false;
      int64_t elements = matrix->leading | (stage.slots[store.slot].offset + store.index.constant);
      return !(product.hasBias || product.hasRelu) || elements * byteSize(product.dtype) % EpilogueAlignment == 0;
    });
    if (found == stage.stores.end())
      return temporary(product.resultType, n, m, /*isWritten=*/true);
    Store store = *found;
    stage.stores.erase(found);
    access(store.slot, store.index.constant, true);
    return store;
  }

  void accessBias(int bias) {
    const Expr &load = stage.exprs[bias];
    if (load.kind == Expr::Load && load.operands.empty() &&
        load.index + stage.slots[load.source].offset == densePosition(stage, m))
      access(load.source, load.index.constant, false);
    else
      materialize(bias, {}, m);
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

bool addProduct(Plan &plan, const Node &kernel, const Grid &grid, SupportTest isSupported) {
  ArrayRef<Accumulator> sums = grid.stage.accumulators;
  if (sums.size() != 1 || sums[0].factor < 0 || !isFloating(sums[0].dtype))
    return false;
  size_t earlierJobs = plan.jobs.size();
  for (Epilogue most : {Epilogue::Relu, Epilogue::Bias, Epilogue::Rounding}) {
    ProductLowering lowering(plan, kernel, grid);
    if (lowering.isWorthACall() && lowering.run(isSupported, most))
      return true;
    plan.jobs.resize(earlierJobs);
  }
  return false;
}

} // namespace gradus::cuda
