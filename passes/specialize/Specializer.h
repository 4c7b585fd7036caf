#pragma once

#include "passes/specialize/Inputs.h"
#include "passes/specialize/Outline.h"
#include "passes/specialize/Rehearsal.h"

#include "llvm/ADT/DenseSet.h"

namespace gradus::partial {

/// A loop that constants decide is unrolled if it has at most this many trips...
inline constexpr int64_t MaxUnrolledTrips = 512;
/// ...and only until loops have taken this many steps in all. A step is about one of the user's nodes.
inline constexpr int64_t MaxUnrolledSteps = 100'000;
/// A longer loop is still unrolled, up to this many trips, if keeping it would make a size vary.
inline constexpr int64_t MaxTripsForFixedSizes = 4096;
/// The steps that an evaluation may take, beyond a fixed number for each node of the graph.
inline constexpr int64_t MaxSteps = 500'000;

enum class Strategy : uint8_t {
  KeepLoops,     ///< Unrolls within the budget.
  UnrollLoops,   ///< Unrolls every loop that constants bound.
  DecideByInputs ///< Also takes from the inputs' values what the data decide.
};

/// Gives a new value the name of the user's value that it stands for, unless it has one.
void label(Val value, const Value &source);

/// One attempt to evaluate a graph on types and constants, which appends to a new body what must wait for the data.
class Specializer {
public:
  Specializer(Graph &graph, const Bindings &bindings, const SpecializeOptions &options, Strategy strategy);

  /// Throws a `Diagnostic`, `Raised` or `Exhausted`, and leaves the graph as it was.
  std::unique_ptr<Block> run();
  /// Whether another strategy could get further.
  bool hasLeftToData() const { return leftToData; }

private:
  std::unique_ptr<Block> body;

public:
  // What the built-in operators work with.
  Builder builder;
  Heap heap;
  Tensors tensors;
  Inputs inputs;
  /// False inside `torch.no_grad()`.
  bool isGradientEnabled = true;

  /// Fails unless the item can be read.
  const Item &use(const Item &item) const;
  const Item &expect(const Item &item, Item::Kind kind) const;
  /// A constant if the value is known now.
  Item number(Val value);
  /// The value of a number or a tensor.
  Val valueOf(const Item &item);
  Arg toArg(const Item &item, int depth = 0);
  /// The items of a tuple, or of a list whose length is known.
  ArrayRef<Item> itemsOf(const Item &sequence) const;
  /// Applies the overload of `name` that fits.
  Items call(const Node &node, StringRef name, ArrayRef<Item> args);
  [[noreturn]] void raise(std::string message) const { throw Raised{builder.cursor.location, std::move(message)}; }

private:
  using Path = function_ref<Items()>;
  struct LoopState;

  // Specializer.cpp
  void moveTo(const Node &node);
  Items evaluate(const Block &block, ArrayRef<Item> args);
  Items evaluate(const Node &node, ArrayRef<Item> args);
  void define(const Value &value, Item item);
  Item constant(const Literal &literal, const Type &type);
  void addResults(const Item &item, int depth);
  Val randomKey();

  // Calls.cpp
  Items applyPrimitive(const Node &node, const Operator &op, ArrayRef<Item> args);
  Items applyFormula(const Node &node, const Operator &op, ArrayRef<Item> items, Arg::List args);
  Items applyView(const Operator &op, const Item &source, Arg::List args);
  Items applyWriting(const Node &node, const Operator &op, ArrayRef<Item> items, const Arg::List &args);
  void store(const Node &node, TensorObject &target, Val value);
  Item toItem(const Arg &result, const Type &type, function_ref<Layout(const Type &)> layoutFor);
  Val withKnownSizes(Val value);

  // GradientMarks.cpp
  bool isForced(const Item &item) const;
  bool readsForced(const Node &node) const;
  bool stopsGradient(const Node &node, const Value &output) const;
  void applyGradientMarks(const Node &node, Items &results, size_t firstNewTensor);

  // ControlFlow.cpp
  Item condition(const Item &item);
  void failWhere(Val condition, const Raised &raised);
  Items branch(const Item &test, Path whenTrue, Path whenFalse);
  Items loop(const Node &node, ArrayRef<Item> args);
  /// With `needsFixedSizes`, gives nothing and leaves no trace if the loop would carry a size that varies.
  std::optional<Items> keepLoop(const Node &node, const Item &maxTrips, int64_t tripsDone, const Items &start,
                                bool needsFixedSizes);
  bool tryLoopBody(const Node &source, Node &kept, int64_t tripsDone, LoopState &state);
  Items fork(const Node &node, ArrayRef<Item> args);
  Items task(const Node &node);

  Graph &graph;
  const SpecializeOptions &options;
  Strategy strategy;
  Outliner outliner;
  std::optional<Rehearsal> rehearsal;
  llvm::DenseMap<const Value *, Item> environment;
  bool leftToData = false;
  int64_t unrolledSteps = 0;
  /// The trip counters of the kept loops around the cursor.
  Vals trips;
  int64_t randomCalls = 0;
  bool honoursMarks = false;
  /// The storages computed from an input that gets a gradient although its type says `requires_grad=0`.
  llvm::DenseSet<const Cell *> forced;
};

} // namespace gradus::partial
