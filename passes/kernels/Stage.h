#pragma once

#include "ir/Primitives.h"
#include "passes/kernels/Index.h"

#include "llvm/Support/MathExtras.h"

namespace gradus {

/// A set of a stage's loop variables, a bit for each.
using Variables = uint64_t;
inline Variables only(int variable) { return variable < 0 ? 0 : Variables{1} << variable; }
/// In the set of an expression that needs an accumulator's value.
inline constexpr Variables Accumulated = Variables{1} << 63;

/// Lanes at most this far apart are moved as whole vectors and shuffled; further apart, one by one.
inline constexpr int64_t MaxShuffledStride = 4;

/// The widest window whose neighbours are computed with it.
inline constexpr int64_t MaxBlockedTaps = 7;

/// The shortest step that takes as few turns through `count` as one of `most` does.
inline int64_t evenStep(int64_t count, int64_t most) { return llvm::divideCeil(count, llvm::divideCeil(count, most)); }

/// Whether an elementwise primitive takes many instructions, or a slow one.
inline bool isFunction(Primitive primitive) {
  return (primitive >= Primitive::Sqrt && primitive <= Primitive::Cos) ||
         (primitive >= Primitive::Div && primitive <= Primitive::Atan2);
}

/// A term of an `Index`.
struct Atom {
  enum Kind : uint8_t {
    Variable,
    Quotient, ///< `dividend / divisor`, rounded down.
    Data,     ///< The expression `source`, clamped to `range`.
  };
  Kind kind = Variable;
  Interval range;
  Variables variables = 0;
  Index dividend;
  int64_t divisor = 0;
  int source = -1;
};

/// One element's worth of a tensor, as a function of the loop variables. Operands come before their users.
struct Expr {
  enum Kind : uint8_t {
    Constant,
    Load,        ///< Slot `source` at `index`. With an operand: only where that holds, else 0.
    Position,    ///< `index` itself.
    Inside,      ///< Whether `0 <= index < limit`.
    Apply,       ///< The elementwise `primitive`.
    Accumulator, ///< The value of accumulator `source`.
  };
  Kind kind = Constant;
  DType dtype = DType::Float;
  Primitive primitive = Primitive::None;
  SmallVector<int, 3> operands;
  Index index;
  int64_t limit = 0;
  int source = -1;
  Scalar value;
  Variables variables = 0;
  /// How far below and above the range of its true offsets a masked load's `index` strays.
  Interval overshoot;
  /// The variables that it strays by.
  Variables straying = 0;
};

/// Combines `term`, or `term * factor`, over the inner variables.
struct Accumulator {
  Combine combine = Combine::Add;
  DType dtype = DType::Float;
  int term = -1;
  int factor = -1;
};

struct Store {
  int slot = -1;
  Index index;
  int value = -1;
};

/// The place of a load or a store.
struct SlotAccess {
  int slot;
  const Index *index;
};

/// A tensor in memory that a stage takes a pointer to.
struct Slot {
  const Value *value = nullptr; ///< Null for a check's report.
  DType dtype = DType::Float;
  int64_t span = 0;
  /// Added to the pointer, so that stages that differ only in where they start are the same code.
  int64_t offset = 0;
  bool isWritten = false;
  /// The most equal parts of the rows (of the columns, if there are no rows) that each touch only their own equal share
  /// of the span.
  int64_t localParts = 1;

  /// How far ahead of its use the stage asks for the slot, from front to back; 0 if it does not.
  int64_t readAhead = 0;

  /// Written past the caches, which could not hold it until it is read.
  bool bypassesCache = false;

  int64_t bytes() const { return span * byteSize(dtype); }
  /// Whether a store of so many `lanes` goes past the caches, as only whole lines can.
  bool isStreamedBy(int64_t lanes) const { return bypassesCache && lanes * byteSize(dtype) % CacheLine == 0; }
  bool isRowLocal() const { return localParts > 1; }
  bool isLocalIn(int64_t parts) const { return localParts % parts == 0; }
  /// Too large to expect in a core's own cache, and so worth prefetching.
  bool isLarge() const { return bytes() >= 128 << 10; }
  /// Too large to stay in that cache even if nothing else were there.
  bool isHuge() const { return bytes() >= 2 << 20; }
};

/// The register tile of a product: `term` is broadcast along `rows.back()`, `factor` is loaded along `vector`.
struct Tile {
  int64_t height = 0;
  int64_t vectors = 0;
  /// The inner variable along which pairs of bfloat16 are multiplied at once, or -1.
  int paired = -1;
  /// The packed operand has zeros along that variable up to a multiple of this.
  int64_t pairedMultiple = 2;
  /// The pairs that a matrix unit takes at once, for `MatrixRows` rows or twice as many; 0 if it is not used.
  int64_t matrixPairs = 0;
  /// Whether `factor` is first copied into the order in which the tile reads it.
  bool isPacked = false;
  /// The slot of that copy if a `Pack` stage makes it; else -1, and each block is packed just before its use.
  int packedSlot = -1;
  /// In a batch of deep products whose operands come from afar, each block of the terms asks for the next.
  bool streamsTerms = false;
};

/// Takes the place of a reduction's sum: along each of one or two axes, `matrix` turns the terms at the values of the
/// inner variables into the accumulators for the values of the unrolled ones.
struct Transform {
  int64_t results = 0;
  std::vector<double> matrix; ///< Row-major, with a row for each result.
  /// A result below this share of the sum of the terms' magnitudes is 0.
  double noise = 0;

  int64_t terms() const { return matrix.size() / results; }
};

/// Makes a reduction go over all its columns for `step` values of the inner variable at `level`, before it takes the
/// next values. The accumulators wait in the scratch, and the order of the terms stays the same.
struct Sweep {
  size_t level = 0;
  int64_t step = 0;
};

/// One loop nest of a kernel, with nothing left of views or layouts. It holds no address and knows no thread: it is
/// called for a range of its rows and a range of its columns.
struct Stage {
  enum Kind : uint8_t {
    Map,     ///< Stores each point.
    Reduce,  ///< Accumulates over `inner`, then stores.
    Scan,    ///< Accumulates over `inner` in order, and stores at each point.
    Scatter, ///< Goes over `inner` in order, and combines the value into the store's place by `combine`.
    Check,   ///< Reports `offender` if `condition` fails anywhere.
    Sort,    ///< Stores the order of the values along `inner`. The one load and the store are linear.
    Pack,    ///< Packs all of a product's `factor`.
  };
  Kind kind = Map;
  Combine combine = Combine::Set;
  /// The order of a sort, or of a product's panels.
  bool descending = false;
  int condition = -1;
  int offender = -1;

  std::vector<Atom> atoms;
  std::vector<Expr> exprs;
  SmallVector<Accumulator, 1> accumulators;
  SmallVector<Store, 1> stores;
  SmallVector<Slot> slots;

  // The variables, each list from outermost to innermost. A row is a value of all of `rows`.
  SmallVector<int> rows;
  /// Those of a tiled product that choose a piece of `factor` for all its rows. With the tiles along `vector` they
  /// number its columns.
  SmallVector<int> panels;
  /// Short ones that are in no other list: a reduction has accumulators for all their values, which share its loads.
  SmallVector<int> unrolled;
  SmallVector<int> inner;
  /// Runs along the lanes: the last of `inner`, or else in no list, and then its values are the columns. May be -1.
  int vector = -1;
  int64_t lanes = 1;
  std::optional<Tile> tile;
  std::optional<Transform> transform;
  std::optional<Sweep> sweep;
  /// For a map that transposes: the last of `rows`, along which it loads. Else -1.
  int transposed = -1;
  /// The expression that is computed along that variable. Its users are computed along `vector`.
  int transposedValue = -1;
  /// For a scatter of whole rows of memory: each of its `rows` goes over all of `inner`, and takes only the
  /// destinations that it owns, with all their columns.
  bool hasOwners = false;
  /// Estimated processor cycles for the whole stage.
  double cycles = 0;

  int64_t extent(int variable) const { return atoms[variable].range.high + 1; }
  int64_t extent(ArrayRef<int> variables) const;
  Interval rangeOf(const Index &index) const;
  Variables variablesOf(const Index &index) const;
  /// The change in `index` for a step of `variable`, if that is the same everywhere.
  std::optional<int64_t> strideOf(const Index &index, int variable) const;
  /// Whether data decide an index, and change with one of `variables`.
  bool looksUp(const Index &index, Variables variables = ~Variables{}) const;
  /// The load under an expression that only converts one, else null.
  const Expr *loadUnder(int expr) const;
  /// Whether a load and a store always meet at one element, if their slots are one buffer.
  bool isSamePlace(const Expr &load, const Store &store) const {
    return load.index + slots[load.source].offset == store.index + slots[store.slot].offset;
  }
  /// Whether it does nothing if its two slots are one buffer.
  bool isPlainCopy() const {
    return kind == Map && exprs.size() == 1 && stores.size() == 1 && exprs[0].kind == Expr::Load &&
           isSamePlace(exprs[0], stores[0]);
  }
  /// Whether it reads the slots that are `old` only at the place where it then stores to the one that is `fresh`.
  bool readsInPlace(function_ref<bool(int slot)> isOld, function_ref<bool(int slot)> isFresh) const;
  /// Marks `roots` and all that they read, without going into accumulators.
  std::vector<bool> cone(ArrayRef<int> roots) const;
  /// What the accumulators read, and what the stores or the check read.
  SmallVector<int> accumulatedRoots() const;
  SmallVector<int> storedRoots() const;
  SmallVector<int> allRoots() const;
  /// The stores, and the loads among `roots` and what they read.
  SmallVector<SlotAccess> accesses(ArrayRef<int> roots) const;

  /// Whether a map's stores along `variable` fill the gaps that those along the lanes leave.
  bool fillsGaps(int variable) const;
  bool interleaves() const { return unrolled.size() == 1 && fillsGaps(unrolled[0]); }

  bool hasColumns() const { return vector >= 0 && !llvm::is_contained(inner, vector); }
  /// What a tiled product's operands are loaded from.
  const Slot &termSlot() const { return slots[exprs[accumulators[0].term].source]; }
  const Slot &factorSlot() const { return slots[loadUnder(accumulators[0].factor)->source]; }
  bool termHas(int variable) const { return exprs[accumulators[0].term].variables & only(variable); }
  /// Whether each value of its first row variable has a second operand of its own.
  bool isBatched() const { return !rows.empty() && exprs[accumulators[0].factor].variables & only(rows[0]); }
  /// The rows in a sequence for which the second operand is the same.
  int64_t sharingRows() const;
  int64_t tileWidth() const { return tile->vectors * lanes; }
  /// The rows of a packed block that `count` values of an inner variable take.
  int64_t packedRows(int variable, int64_t count) const;
  int64_t rowCount() const { return extent(rows); }
  int64_t columnCount() const;
  /// Where there are rows, a range of columns starts at a multiple of this.
  int64_t columnStep() const { return tile || !hasColumns() ? 1 : hasOwners ? columnCount() : lanes; }
  unsigned usefulThreads(unsigned available) const;
  /// The variables by which stages share out their work alike: the rows, or else the columns.
  ArrayRef<int> shared() const { return rows.empty() && hasColumns() ? ArrayRef(vector) : ArrayRef(rows); }
  int64_t sharedCount() const { return rows.empty() ? columnCount() : rowCount(); }
};

StringRef nameOf(Stage::Kind kind);
/// Prints all that the stage's code depends on, so equal text means equal code.
raw_ostream &operator<<(raw_ostream &out, const Stage &stage);

} // namespace gradus
