#pragma once

#include "ir/Type.h"
#include "train/data/Elements.h"

namespace gradus {

/// One name's rows in a data set: its shards, one after the other, left in their files. A 0-d tensor has no rows, and
/// is the same in every batch.
class Column {
public:
  Column(Tensor shard, std::string path);
  /// Throws a `Diagnostic` if the shard's rows are unlike the others.
  void append(StringRef name, Tensor shard, StringRef path);
  /// The element type of batches, which must be of the shards' category.
  void convertTo(DType dtype);

  DType dtype() const { return type; }
  bool hasRows() const { return shards.front().tensor.rank() > 0; }
  int64_t rows() const { return shards.back().end; }
  /// In a batch.
  int64_t rowBytes() const { return rowElements * byteSize(type); }
  Type typeOf(int64_t rows) const;
  /// The file, and how many more there are.
  std::string origin() const;

  /// The value of a column without rows.
  Tensor constant() const;
  /// Rows that follow each other, without a copy. No tensor if they span shards, or need converting or aligning.
  Tensor slice(int64_t first, int64_t count) const;
  /// Copies the listed rows to `batch`, one after the other.
  void gather(ArrayRef<int64_t> rows, std::byte *batch) const;
  /// Tells the system that rows will be read in no order, if there are so many that they may not stay in memory.
  void expectShuffling();

private:
  struct Shard {
    Tensor tensor;
    int64_t begin;
    int64_t end;
    int64_t rowBytes;
    Converter convert;

    const std::byte *address(int64_t row) const { return tensor.data() + (row - begin) * rowBytes; }
  };

  void add(Tensor tensor);
  const Shard &shardOf(int64_t row) const;

  DType type;
  int64_t rowElements;
  bool readsRowsAhead = false;
  std::string firstPath;
  std::vector<Shard> shards;
};

} // namespace gradus
