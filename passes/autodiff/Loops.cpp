#include "passes/autodiff/Backward.h"
#include "passes/autodiff/Tape.h"

namespace gradus::differentiation {
namespace {

/// Finds the flags of a backward loop that are true whatever the data, by running the `or`s of its body.
class FlagAnalysis {
public:
  /// `trips` is a least number of trips; `isExact` if it is also the greatest.
  FlagAnalysis(const Context &context, const Node &loop, int64_t trips, bool isExact) : body(*loop.blocks()[0]) {
    constexpr int64_t MaxTrips = 16;
    std::vector<bool> now;
    for (Value *initial : loop.inputs().drop_front(2))
      now.push_back(initial == context.yes.value());
    always = atEnd = now;
    for (int64_t trip = 1; trip <= MaxTrips; ++trip) {
      if (isExact && trip > trips)
        return;
      std::vector<bool> next = afterTrip(context, now);
      if (next == now) {
        if (trip <= trips)
          atEnd = now;
        return;
      }
      now = next;
      for (size_t i = 0; i < now.size(); ++i) {
        always[i] = always[i] && now[i];
        atEnd[i] = (trip <= trips || atEnd[i]) && now[i];
      }
    }
    always.assign(now.size(), false);
    atEnd = always;
  }

  /// By carried value.
  std::vector<bool> always, atEnd;

private:
  std::vector<bool> afterTrip(const Context &context, const std::vector<bool> &before) const {
    ValueSet certain{context.yes.value()};
    for (auto [index, input] : llvm::enumerate(body.inputs().drop_front()))
      if (before[index])
        certain.insert(input);
    for (const Node &node : body.nodes())
      if (node.primitive() == Primitive::Or && (certain.contains(node.input(0)) || certain.contains(node.input(1))))
        certain.insert(node.output());
    std::vector<bool> after;
    for (Value *result : body.results().drop_front())
      after.push_back(certain.contains(result));
    return after;
  }

  const Block &body;
};

/// Makes those flags constants, which spares masks in the loop and predicates after it.
void foldFlags(const Context &context, Val trips, Vals &results) {
  const Node &loop = *results[0].value()->node();
  Dim count(trips);
  FlagAnalysis flags(context, loop, count.isStatic() ? count.constant() : 0, count.isStatic());
  for (size_t index = 0; index < results.size(); ++index) {
    if (flags.always[index])
      loop.blocks()[0]->inputs()[index + 1]->replaceAllUsesWith(context.yes.value());
    if (flags.atEnd[index])
      results[index] = context.yes;
  }
}

Vals flattened(ArrayRef<Gradient> gradients) {
  Vals values;
  for (const Gradient &gradient : gradients)
    values.insert(values.end(), {gradient.value, gradient.reached});
  return values;
}

Gradient pairAt(const Vals &values, size_t index) { return {values[2 * index], values[2 * index + 1]}; }

} // namespace

/// The backward loop carries the gradient of each active carried value, then a running total for each active value from
/// outside, each with its flag.
void throughLoop(Backward &backward, Node &node, ArrayRef<Gradient> incoming) {
  Context &context = backward.context;
  Builder &builder = context.builder;
  const Block &body = *node.blocks()[0];
  SmallVector<Value *> captures = context.activeCaptures(node);
  SmallVector<unsigned> carried;
  SmallVector<Gradient> initial;
  for (auto [index, output] : llvm::enumerate(node.outputs())) {
    if (!context.active.contains(output) && !context.active.contains(body.inputs()[index + 1]))
      continue;
    carried.push_back(index);
    initial.push_back(incoming[index].value ? incoming[index] : backward.takeOrZeros(output));
  }
  for (Value *capture : captures) {
    Dims sizes = awaited(builder[capture]).sizes();
    initial.push_back({full(builder, sizes, 0, computeType(capture->type.dtype())), context.no});
  }

  // The tape extends the loop, so the backward pass works from a copy of the body as it is now.
  Block original(body.graph());
  ValueMap map;
  const Block &unextended = *original.insertCopy(node, map).blocks()[0];
  context.markCopies(map);
  Tape tape(builder, node, context.boundsTapes);

  Vals results = builder.loop(tape.trips(), context.yes, flattened(initial), [&](Val step, const Vals &state) {
    Vals inputs = tape.inputsOf(tape.trips() - 1 - step, unextended);
    SmallVector<Gradient> ofResults(unextended.results().size()), next;
    for (auto [position, index] : llvm::enumerate(carried))
      ofResults[index + 1] = pairAt(state, position);
    Backward trip(context);
    trip.recomputeAndSweep(unextended, inputs, ofResults);
    for (unsigned index : carried)
      next.push_back(trip.takeOrZeros(inputs[index + 1].value()));
    for (Value *capture : captures)
      next.push_back(trip.takeOnto(pairAt(state, next.size()), capture));
    Vals yielded = flattened(next);
    yielded.insert(yielded.begin(), context.yes);
    return yielded;
  });
  foldFlags(context, tape.trips(), results);

  for (auto [position, index] : llvm::enumerate(carried))
    backward.add(node.input(index + 2), pairAt(results, position));
  for (auto [position, capture] : llvm::enumerate(captures))
    backward.add(capture, pairAt(results, carried.size() + position));
}

} // namespace gradus::differentiation
