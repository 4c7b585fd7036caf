#include "ir/ops/nn/PackedSequences.h"

namespace gradus {

/// `values`, checked not to grow from each to the next, nor to start above `highest` or fall below `lowest`.
static Val checkDescending(Val values, const Dim &highest, int64_t lowest, StringRef message) {
  Val first = full(values.builder(), {1}, highest, DType::Long);
  Val isOrdered = values <= slice(concat({first, values}, 0), 0, 0, values.size(0));
  return check(values, isOrdered & (values >= lowest), message);
}

Packing::Packing(Val batchSizes, const Dim &sequences) {
  requireRank(batchSizes, 1);
  counts = asIndices(batchSizes);
  // Batch sizes that the data decide are the start of a vector as long as the padded input.
  if (!counts.size(0).isStatic() && counts.primitive() == Primitive::Slice)
    counts = embed(counts, 0, 0, counts.input(0).size(0));
  counts = checkDescending(counts, sequences, 0, "batch size {} is negative, or above the one before it");
  isActive = iota(counts.builder(), sequences) < unsqueeze(counts, 1);
}

Val Packing::unpack(Val rows, Scalar fill) const {
  requireRank(rows, 1, MaxRank);
  Val total = reduceAll(counts, Combine::Add);
  check(total, total == rows.size(0), "the batch sizes add up to {}, which is not the number of packed rows");
  Val starts = unsqueeze(scan(counts, 0, Combine::Add) - counts, 1);
  Val taken = take(rows, starts + indicesAlong(isActive, 1), 0);
  return splitAxis(where(alongAxis(isActive, 0, rows.rank()), taken, fill.to(rows.dtype())), 0, isActive.sizes());
}

Val Packing::pack(Val grid, const Dim &rowCount) const {
  Val activeFirst = argsort(convert(~mergeAxes(isActive, 0, 2), DType::Int), 0);
  return take(mergeAxes(grid, 0, 2), slice(activeFirst, 0, 0, rowCount), 0);
}

static Vals packPadded(Val input, Val lengthList, bool isBatchFirst) {
  requireRank(input, 2, MaxRank);
  Val x = isBatchFirst ? transpose(input, 0, 1) : input;
  requireSizes(lengthList, {x.size(1)});
  Val lengths = checkDescending(asIndices(lengthList), x.size(0), 1,
                                "length {} is not positive, exceeds the input, or is above the one before it");
  Val isActive = unsqueeze(iota(x.builder(), x.size(0)), 1) < lengths;
  Val counts = squeeze(sum(convert(isActive, DType::Long), {1}), {1});
  Val rows = Packing(counts, x.size(1)).pack(x, Dim(reduceAll(lengths, Combine::Add)));
  return {rows, slice(counts, 0, 0, Dim(elementAt(lengths, 0, 0)))};
}

static Vals padPacked(Val rows, Val batchSizes, bool isBatchFirst, Scalar fill, Dim totalLength) {
  requireRank(batchSizes, 1);
  Packing packing(batchSizes, Dim(elementAt(batchSizes, 0, 0)));
  Dim longest = batchSizes.size(0);
  Val wanted = totalLength.toVal(rows.builder()), isUnset = wanted <= 0;
  check(wanted, isUnset | (wanted >= longest), "total_length {} is below the longest sequence's length");
  Val y = embed(slice(packing.unpack(rows, fill), 0, 0, longest), 0, 0,
                totalLength.isStatic() && totalLength.constant() > 0 ? totalLength : maximum(totalLength, longest), 1,
                fill);
  Val lengths = squeeze(sum(convert(packing.isActive, DType::Long), {0}), {0});
  return {isBatchFirst ? transpose(y, 0, 1) : y, lengths};
}

void definePackedSequences(OpSet &ops) {
  ops.composite("aten::_pack_padded_sequence(Tensor input, Tensor lengths, bool batch_first) -> (Tensor, Tensor)")
      .doc("For each step the rows of the sequences still running, which are sorted longest first; then their numbers.")
      .body(packPadded);
  ops.composite("aten::_pad_packed_sequence(Tensor data, Tensor batch_sizes, bool batch_first, Scalar padding_value, "
                "int total_length) -> (Tensor, Tensor)")
      .doc("The inverse of `_pack_padded_sequence`: the padded sequences, then their lengths.")
      .body(padPacked);
}

} // namespace gradus
