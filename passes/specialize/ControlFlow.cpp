// Branches, loops and tasks: folded where constants decide, else kept, with all that they change passed as tensors.

#include "ir/Primitives.h"
#include "passes/specialize/Specializer.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/SaveAndRestore.h"

namespace gradus::partial {
namespace {

using Kind = Item::Kind;

/// While it lives, nodes go into `block`, and changes to what is outside that are journalled.
class RegionScope {
public:
  RegionScope(Builder &builder, Heap &heap, Block &block) : heap(heap), cursor(builder.cursor) {
    builder.cursor.block = &block;
    builder.cursor.before = nullptr;
    heap.enter();
  }
  ~RegionScope() { heap.leave(); }
  RegionScope(const RegionScope &) = delete;
  RegionScope &operator=(const RegionScope &) = delete;

private:
  Heap &heap;
  llvm::SaveAndRestore<Builder::Cursor> cursor;
};

Val asScalar(Val value, DType dtype) { return convert(reshape(value, {}), dtype); }

/// What leaves a block: its results, and the contents of the cells from outside that it has changed.
struct Outcome {
  Outline results;
  llvm::MapVector<Cell *, Outline> cells;
};

Outcome captureOutcome(Outliner &outliner, const Heap &heap, const Items &results, const Block &block) {
  Outcome outcome{outliner.capture(Item::tuple(results), &block)};
  for (Cell *cell : heap.changed())
    outcome.cells[cell] = outliner.capture(cell->contents, &block);
  return outcome;
}

void yield(Builder &builder, Outliner &outliner, Block &block, const Outline &common, const Outline &captured) {
  llvm::SaveAndRestore saved(builder.cursor);
  builder.cursor.block = &block;
  builder.cursor.before = nullptr;
  Vals flat;
  outliner.flatten(common, captured, flat);
  for (Val value : flat)
    block.terminator().addInput(value.value());
}

/// A specialized graph passes a loop's state as it is. Without this, finding that out would take a second attempt.
void unfixTensors(Outline &state) {
  for (Outline &part : state.parts)
    part.isFixed &= !part.is(Kind::Tensor);
}

} // namespace

/// What a kept loop carries. It widens until the body yields nothing that it does not hold.
struct Specializer::LoopState {
  Outcome initial;
  Outcome common;
};

Item Specializer::condition(const Item &item) {
  if (item.is(Kind::Constant))
    return Item::of(Scalar(item.scalar.toBool()));
  return number(asScalar(valueOf(item), DType::Bool));
}

void Specializer::failWhere(Val condition, const Raised &raised) {
  llvm::SaveAndRestore saved(builder.cursor);
  builder.cursor.location = raised.location;
  builder.cursor.subject = {};
  check(condition, ~condition, raised.message);
}

Items Specializer::branch(const Item &given, Path whenTrue, Path whenFalse) {
  Item test = condition(given);
  if (test.is(Kind::Constant))
    return test.scalar.toBool() ? whenTrue() : whenFalse();

  Node &node = builder.insert(Primitive::If);
  node.addInput(test.value.value());
  Outcome outcomes[2];
  for (bool taken : {true, false}) {
    std::optional<Raised> raised;
    try {
      Block &block = node.addBlock();
      RegionScope region(builder, heap, block);
      llvm::SaveAndRestore mode(isGradientEnabled);
      outcomes[!taken] = captureOutcome(outliner, heap, taken ? whenTrue() : whenFalse(), block);
    } catch (Raised &exception) {
      raised = std::move(exception);
    }
    if (raised) {
      node.erase();
      failWhere(taken ? test.value : ~test.value, *raised);
      return taken ? whenFalse() : whenTrue();
    }
  }

  builder.cursor.before = &node;
  for (int side : {0, 1})
    for (Cell *cell : llvm::make_first_range(outcomes[side].cells))
      if (!outcomes[1 - side].cells.contains(cell))
        outcomes[1 - side].cells[cell] = outliner.capture(cell->contents, nullptr);
  builder.cursor.before = nullptr;

  auto join = [&](const Outline &first, const Outline &second) {
    Outline common = outliner.merge(first, second);
    yield(builder, outliner, *node.blocks()[0], common, first);
    yield(builder, outliner, *node.blocks()[1], common, second);
    return outliner.rebuild(common, [&](const Type &type) { return node.addOutput(type); });
  };
  Item results = join(outcomes[0].results, outcomes[1].results);
  for (auto &[cell, first] : outcomes[0].cells)
    heap.edit(*cell) = join(first, outcomes[1].cells[cell]);
  return results.parts();
}

Items Specializer::loop(const Node &node, ArrayRef<Item> args) {
  const Block &block = *node.blocks()[0];
  // A count that is a tensor shows a loop that has been kept before.
  bool wasKept = args[0].is(Kind::Tensor);
  Item maxTrips = args[0].is(Kind::Constant) ? args[0] : number(asScalar(valueOf(args[0]), DType::Long));
  int64_t limit = maxTrips.is(Kind::Constant) ? maxTrips.scalar.toInt() : 0;
  bool isWhile = limit == std::numeric_limits<int64_t>::max();
  auto runTrip = [&](Items state, int64_t trip) {
    state[0] = Item::of(Scalar(trip));
    return evaluate(block, state);
  };

  Items state = args.drop_front();
  bool ignoresBudget = rehearsal || (strategy == Strategy::UnrollLoops && (isWhile || limit <= MaxSteps));
  int64_t stepsAtStart = heap.spent(), stepsPerTrip = 0;
  for (int64_t trip = 0;; ++trip) {
    moveTo(node);
    Item goesOn = condition(state[0]);
    bool isDecided = goesOn.is(Kind::Constant);
    if ((isDecided && !goesOn.scalar.toBool()) || (maxTrips.is(Kind::Constant) && trip >= limit))
      return ArrayRef(state).drop_front();
    bool isShort = (isWhile ? trip + 1 : limit) <= MaxUnrolledTrips;
    // A loop that would pass the budget on its way, as nested ones do, is kept from its second trip on.
    int64_t stepsAhead = isShort && !isWhile ? stepsPerTrip * (limit - trip) : 0;
    bool unrolls = ignoresBudget ? isDecided || (isShort && !isWhile)
                                 : isDecided && isShort && !wasKept && unrolledSteps + stepsAhead < MaxUnrolledSteps;
    if (!unrolls || !maxTrips.is(Kind::Constant)) {
      bool couldUnroll = isDecided && !wasKept && maxTrips.is(Kind::Constant) && limit <= MaxTripsForFixedSizes;
      if (std::optional<Items> results = keepLoop(node, args[0], trip, state, couldUnroll))
        return *results;
      ignoresBudget = true;
    }
    int64_t before = heap.spent(), counted = unrolledSteps;
    state = branch(goesOn, [&] { return runTrip(state, trip); }, [&] { return state; });
    unrolledSteps = counted + heap.spent() - before;
    stepsPerTrip = (heap.spent() - stepsAtStart) / (trip + 1);
  }
}

bool Specializer::tryLoopBody(const Node &source, Node &kept, int64_t tripsDone, LoopState &state) {
  Block &block = kept.addBlock();
  Outcome yielded;
  {
    RegionScope region(builder, heap, block);
    auto addInput = [&](const Type &type) { return block.addInput(type); };
    Val counter = builder[addInput(Type::tensor(DType::Long, {}))].asNumber();
    Val trip = tripsDone ? counter + tripsDone : counter;
    Items args = {Item::of(trip)};
    Item carried = outliner.rebuild(state.common.results, addInput);
    llvm::append_range(args, carried.parts());
    for (auto &[cell, outline] : state.common.cells)
      heap.edit(*cell) = outliner.rebuild(outline, addInput);

    trips.push_back(trip);
    auto popTrip = llvm::make_scope_exit([&] { trips.pop_back(); });
    Items next = evaluate(*source.blocks()[0], args);
    moveTo(source);
    block.terminator().addInput(asScalar(valueOf(next[0]), DType::Bool).value());
    next.erase(next.begin());
    yielded = captureOutcome(outliner, heap, next, block);
  }

  bool isStable = true;
  auto widen = [&](Outline &common, const Outline &next) {
    Outline merged = outliner.merge(common, next);
    isStable &= outliner.isStable(common, merged);
    common = std::move(merged);
  };
  widen(state.common.results, yielded.results);
  builder.cursor.before = &kept;
  for (auto &[cell, outline] : yielded.cells) {
    if (!state.common.cells.contains(cell))
      state.common.cells[cell] = state.initial.cells[cell] = outliner.capture(cell->contents, nullptr);
    widen(state.common.cells[cell], outline);
  }
  builder.cursor.before = nullptr;
  if (!isStable)
    return false;
  yield(builder, outliner, block, state.common.results, yielded.results);
  for (auto &[cell, outline] : state.common.cells)
    yield(builder, outliner, block, outline, yielded.cells[cell]);
  return true;
}

std::optional<Items> Specializer::keepLoop(const Node &node, const Item &maxTrips, int64_t tripsDone,
                                           const Items &start, bool needsFixedSizes) {
  leftToData = true;
  Items carried = ArrayRef(start).drop_front();
  Val count = asScalar(valueOf(maxTrips), DType::Long), goesOn = asScalar(valueOf(start[0]), DType::Bool);
  if (tripsDone)
    count = count - tripsDone;
  LoopState state;
  state.common.results = state.initial.results = outliner.capture(Item::tuple(carried), nullptr);
  if (node.input(0)->type.isRanked())
    unfixTensors(state.common.results);

  Node *kept = nullptr;
  try {
    for (bool isStable = false; !isStable; isStable = tryLoopBody(node, *kept, tripsDone, state)) {
      if (kept)
        kept->erase();
      kept = &builder.insert(Primitive::Loop);
    }
  } catch (const Raised &raised) {
    // Either the first trip raises, or none does: widening only ever makes conditions less certain.
    kept->erase();
    failWhere(goesOn & (count > 0), raised);
    return carried;
  }
  auto varies = [](const Value *input) { return !input->type.isStatic(); };
  if (needsFixedSizes && llvm::any_of(kept->blocks()[0]->inputs(), varies)) {
    kept->erase();
    return std::nullopt;
  }

  builder.cursor.before = kept;
  Vals operands = {count, goesOn};
  outliner.flatten(state.common.results, state.initial.results, operands);
  for (auto &[cell, outline] : state.common.cells)
    outliner.flatten(outline, state.initial.cells[cell], operands);
  builder.cursor.before = nullptr;
  for (Val operand : operands)
    kept->addInput(operand.value());
  auto addOutput = [&](const Type &type) { return kept->addOutput(type); };
  Item results = outliner.rebuild(state.common.results, addOutput);
  for (auto &[cell, outline] : state.common.cells)
    heap.edit(*cell) = outliner.rebuild(outline, addOutput);
  return results.parts().vec();
}

Items Specializer::fork(const Node &node, ArrayRef<Item> args) {
  auto runBody = [&] {
    const Block &block = node.subgraph ? node.subgraph->body() : *node.blocks()[0];
    if (block.inputs().size() > args.size())
      fail(builder, "its body takes {0} values, but is given {1}", block.inputs().size(), args.size());
    Items results = evaluate(block, args);
    return results.size() == 1 ? results[0] : Item::tuple(results);
  };
  if (rehearsal)
    return {runBody()};

  Node &started = builder.insert(Primitive::Task);
  Block &block = started.addBlock();
  std::optional<Outcome> outcome;
  try {
    RegionScope region(builder, heap, block);
    outcome = captureOutcome(outliner, heap, {runBody()}, block);
  } catch (const Raised &) {
    outcome.reset();
  }
  // A body that raises, changes what is outside it or returns a view of that, runs in place.
  if (!outcome || !outcome->cells.empty() || outliner.aliasesOutside(outcome->results)) {
    started.erase();
    return {runBody()};
  }
  yield(builder, outliner, block, outcome->results, outcome->results);
  Items future(1);
  Item results = outliner.rebuild(outcome->results, [&](const Type &type) {
    Val waited = builder.call("gradus::wait", {builder[started.addOutput(type)]});
    future.push_back(Item::of(waited));
    return waited.value();
  });
  future[0] = results.parts()[0];
  return {Item::tuple(future, Kind::Future)};
}

Items Specializer::task(const Node &node) {
  for (const Value *output : node.outputs())
    for (const Use &use : output->uses())
      if (use.user->kind() != "gradus::wait")
        fail(builder, "only gradus::wait may use %{0}", output->name);
  Node &started = builder.insert(Primitive::Task);
  {
    RegionScope region(builder, heap, started.addBlock());
    for (const Item &result : evaluate(*node.blocks()[0], {}))
      builder.cursor.block->terminator().addInput(valueOf(result).value());
    moveTo(node);
    if (!heap.changed().empty())
      fail(builder, "a task must not change anything from outside it");
  }
  Items results;
  for (const Value *result : started.blocks()[0]->results())
    results.push_back(Item::of(tensors.create(builder[started.addOutput(result->type)])));
  return results;
}

} // namespace gradus::partial
