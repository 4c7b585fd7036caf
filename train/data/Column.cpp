#include "train/data/Column.h"

#include "ir/Diagnostic.h"
#include "ir/Pages.h"
#include "train/files/TensorFile.h"

#include <sys/mman.h>
#include <unistd.h>

namespace gradus {

/// A row is asked for this many rows before it is copied, so that several misses of cache and TLB overlap.
static constexpr size_t PrefetchedRows = 4;
/// The processor's own prefetcher follows a row from here on.
static constexpr int64_t PrefetchedBytes = 256;
/// A smaller column is taken to stay in the file cache, where reading ahead brings it fastest.
static constexpr int64_t MinUncachedBytes = int64_t{4} << 30;

static ArrayRef<int64_t> rowSizes(const Tensor &tensor) { return tensor.sizes().drop_front(tensor.rank() > 0); }

Column::Column(Tensor shard, std::string path)
    : type(shard.dtype()), rowElements(product(rowSizes(shard))), firstPath(std::move(path)) {
  add(std::move(shard));
}

void Column::add(Tensor tensor) {
  int64_t begin = shards.empty() ? 0 : rows();
  int64_t end = begin + (tensor.rank() ? tensor.sizes().front() : 0);
  DType dtype = tensor.dtype();
  shards.push_back({std::move(tensor), begin, end, rowElements * byteSize(dtype), converterBetween(dtype, type)});
}

void Column::append(StringRef name, Tensor shard, StringRef path) {
  const Tensor &first = shards.front().tensor;
  if (shard.rank() != first.rank() || rowSizes(shard) != rowSizes(first) ||
      categoryOf(shard.dtype()) != categoryOf(type))
    throwIf(error("the shards of '{0}' do not fit together: it is {1} in {2}, but {3} in {4}", name, Type::of(first),
                  firstPath, Type::of(shard), path));
  if (!hasRows()) {
    if (!(shard == first))
      throwIf(error("'{0}' has no rows, so it must be the same in {1} and {2}", name, firstPath, path));
    return;
  }
  if (rows() + shard.sizes().front() > MaxElements)
    throwIf(error("'{0}' has more than {1} rows", name, MaxElements));
  if (!holdsExactly(type, shard.dtype()))
    convertTo(promoteTypes(type, shard.dtype()));
  add(std::move(shard));
}

void Column::convertTo(DType dtype) {
  type = dtype;
  for (Shard &shard : shards)
    shard.convert = converterBetween(shard.tensor.dtype(), dtype);
}

Type Column::typeOf(int64_t rows) const {
  Ints sizes(shards.front().tensor.sizes());
  if (hasRows())
    sizes.front() = rows;
  return Type::tensor(type, sizes);
}

std::string Column::origin() const {
  return shards.size() == 1 ? firstPath : gradus::format("{0} and {1} more", firstPath, shards.size() - 1);
}

const Column::Shard &Column::shardOf(int64_t row) const {
  return *llvm::partition_point(shards, [&](const Shard &shard) { return shard.end <= row; });
}

Tensor Column::constant() const {
  Tensor value(type, {});
  shards.front().convert(shards.front().tensor.data(), value.data(), 1);
  return value;
}

Tensor Column::slice(int64_t first, int64_t count) const {
  const Shard &shard = shardOf(first);
  if (first + count > shard.end || shard.tensor.dtype() != type || !isAligned(shard.tensor))
    return {};
  return shard.tensor.rows(first - shard.begin, count);
}

void Column::expectShuffling() {
  int64_t bytes = 0;
  for (const Shard &shard : shards)
    bytes += shard.tensor.byteCount();
  if (bytes < MinUncachedBytes)
    return;
  // By default each miss reads megabytes around its row, and they are evicted before their turn comes.
  for (const Shard &shard : shards)
    advisePages(shard.tensor.data(), shard.tensor.byteCount(), MADV_RANDOM);
  readsRowsAhead = shards.front().rowBytes > getpagesize();
}

void Column::gather(ArrayRef<int64_t> rows, std::byte *batch) const {
  if (readsRowsAhead)
    for (int64_t row : rows)
      advisePages(shardOf(row).address(row), shardOf(row).rowBytes, MADV_WILLNEED);
  int64_t batchRowBytes = rowBytes();
  for (size_t ahead = 0; ahead < rows.size() + PrefetchedRows; ++ahead) {
    if (ahead < rows.size()) {
      const Shard &shard = shardOf(rows[ahead]);
      const std::byte *row = shard.address(rows[ahead]);
      for (int64_t offset = 0; offset < std::min(shard.rowBytes, PrefetchedBytes); offset += CacheLine)
        __builtin_prefetch(row + offset);
      // The row may end on another page.
      __builtin_prefetch(row + shard.rowBytes);
    }
    if (ahead >= PrefetchedRows) {
      size_t at = ahead - PrefetchedRows;
      const Shard &shard = shardOf(rows[at]);
      shard.convert(shard.address(rows[at]), batch + at * batchRowBytes, rowElements);
    }
  }
}

} // namespace gradus
