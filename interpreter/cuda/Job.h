#pragma once

#include "passes/kernels/Stage.h"

#include <array>
#include <variant>

namespace gradus::cuda {

inline constexpr int64_t BlockThreads = 256, WarpThreads = 32;
/// Of every buffer, in bytes.
inline constexpr int64_t BufferAlignment = 256;

/// The room for a row of floats. Tensor cores need rows that start at multiples of 16 bytes, so a long one gets a gap.
inline int64_t paddedRow(int64_t length) { return length < 256 ? length : (length + 7) / 8 * 8; }

/// A stage on a grid of threads. Its points (a reduction's, a scan's or a scatter's rows) are numbered in the order of
/// the loops, so that neighbouring threads touch neighbouring memory.
struct Grid {
  Stage stage;
  /// For each slot.
  SmallVector<int> buffers;
  /// The elements that a thread loads or stores at once, along the innermost loop.
  int64_t lanes = 1;
  /// The threads that share a row, a power of two. Those of a reduction are in one block and take turns along the inner
  /// loops. Those of a scatter each own some of the destinations.
  int64_t members = 1;
  /// Whether neighbouring threads share a row, or else have neighbouring rows.
  bool membersAreAdjacent = false;
  /// If not -1, a variable among the rows whose values share out a reduction's inner loops.
  int part = -1;
  /// A sort merges ordered runs of this length, which its last slot holds unless the length is 1.
  int64_t runLength = 0;
  /// It changes the state, and so does nothing after a failed check.
  bool isGuarded = false;

  int64_t threads() const;
  int64_t blocks() const { return (threads() + BlockThreads - 1) / BlockThreads; }
};

/// `d = a * b`, then a bias for each row and a ReLU, in cuBLASLt's terms: `d` has `m` rows and lies column by column.
/// It accesses `a`, `b`, `d` and the bias, in that order.
struct Product {
  struct Matrix {
    /// It lies row by row.
    bool isTransposed = false;
    int64_t leading = 0;
    int64_t batchStride = 0;
    /// What holds for the start of every line, in bytes.
    int64_t alignment = 0;

    bool operator==(const Matrix &) const = default;
  };
  DType dtype = DType::Float;
  DType resultType = DType::Float;
  int64_t m = 1, n = 1, k = 1, batch = 1;
  Matrix a, b, d;
  bool hasBias = false, hasRelu = false;

  bool operator==(const Product &) const = default;
};

/// The dense strides of a convolution's tensor, whose channels are innermost.
inline Ints channelsLast(ArrayRef<int64_t> sizes) {
  Ints order = range(sizes.size());
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return denseStrides(sizes, order);
}

/// A convolution in two or three dimensions, or one of its transposes. It accesses its operands in the order of its
/// direction's comment, then any bias, then its result.
struct Convolution {
  enum Direction : uint8_t {
    Forward, ///< `y` from `x` and `weight`.
    Input,   ///< `x` from `y` and `weight`.
    Weight,  ///< `weight` from `x` and `y`.
  };
  Direction direction = Forward;
  DType dtype = DType::Float;
  /// In PyTorch's order of axes.
  Ints x, weight, y;
  Ints stride, padding, dilation;
  /// Of a bias for each channel, which is added before the result is rounded.
  std::optional<DType> biasType;

  const Ints &result() const { return direction == Forward ? y : direction == Input ? x : weight; }
  bool operator==(const Convolution &) const = default;
};

/// The dense strides of attention's [batch, head, position, feature], whose heads lie side by side as layers leave
/// them.
inline Ints headsInside(ArrayRef<int64_t> sizes) { return denseStrides(sizes, {0, 2, 1, 3}); }

/// `gradus::attention` or its gradient. It accesses that function's operands, then its results.
struct Attention {
  bool isGradient = false;
  DType dtype = DType::BFloat16;
  Ints query, key, value;
  float scale = 1;
  bool isCausal = false;

  bool operator==(const Attention &) const = default;
};

/// The start of a bucket of collectives, or the wait for it. Both access each member's operand, then its result.
struct Exchange {
  size_t bucket = 0;
  bool isFinish = false;
  bool isGather = false;
  DType dtype = DType::Float;
  /// What a rank sends of each member.
  Ints bytes;

  bool operator==(const Exchange &) const = default;
};

using LibraryWork = std::variant<Product, Convolution, Attention, Exchange>;
/// Whether the library can do the work.
using SupportTest = function_ref<bool(const LibraryWork &)>;

struct Access {
  /// -1 for a slot that is not used.
  int buffer = -1;
  int64_t byteOffset = 0;
  bool isWritten = false;
};

/// A share of a fused kernel's work that needs no barrier across the device.
struct Job {
  const Node *kernel = nullptr;
  std::variant<Grid, LibraryWork> work;
  /// A grid has one for each slot.
  SmallVector<Access> accesses;

  Grid *grid() { return std::get_if<Grid>(&work); }
  const Grid *grid() const { return std::get_if<Grid>(&work); }
};

} // namespace gradus::cuda
