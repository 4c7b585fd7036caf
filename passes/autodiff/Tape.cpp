#include "passes/autodiff/Tape.h"

#include "llvm/Support/SaveAndRestore.h"

namespace gradus::differentiation {
namespace {

/// A loop that may stop early gets room for all its trips only up to this many elements.
constexpr int64_t MaxSpareElements = int64_t{1} << 22;
/// The most trips on a bounded tape. Each trip copies the whole tape.
constexpr int64_t MaxStoredTrips = 64;

bool isAlwaysTrue(Val condition) { return condition.splat() == Scalar(true); }

bool runsAllTrips(Builder &builder, const Node &loop) {
  return isAlwaysTrue(builder[loop.input(1)]) && isAlwaysTrue(builder[loop.blocks()[0]->results()[0]]);
}

Val newBuffer(Builder &builder, const Dim &capacity, Dims sizes, DType dtype) {
  sizes.insert(sizes.begin(), capacity);
  return full(builder, sizes, 0, dtype);
}

Val stored(Val buffer, Val trip, Val value) {
  Val row = unsqueeze(value, 0);
  for (int64_t axis = 1; axis < row.rank(); ++axis)
    row = embed(row, axis, 0, buffer.size(axis));
  return scatter(buffer, reshape(trip, Dims(buffer.rank(), Dim(1))), row, 0, Combine::Set);
}

Val loaded(Val buffer, Val trip) { return squeeze(slice(buffer, 0, Dim(trip), 1), {0}); }

/// Adds a carried value to the loop, and gives the output. `next` builds at the end of the body.
Val carry(Node &loop, Val initial, function_ref<Val(Val)> next) {
  Builder &builder = initial.builder();
  llvm::SaveAndRestore saved(builder.cursor);
  Block &body = *loop.blocks()[0];
  builder.cursor = {&body, nullptr, loop.location, loop.scope};
  loop.addInput(initial.value());
  body.terminator().addInput(next(builder[body.addInput(initial.type())]).value());
  return builder[loop.addOutput(initial.type())];
}

} // namespace

Tape::Tape(Builder &builder, Node &loop, bool isBounded) : builder(builder), loop(loop) {
  for (Value *output : loop.outputs())
    carriedTypes.push_back(output->type);
  Builder::Cursor end = builder.cursor;
  builder.moveBefore(loop);
  countTrips();
  std::optional<Dim> capacity = capacityBeforehand();
  std::vector<Dims> largest = largestSizes();
  builder.cursor = end;
  if (isBounded && elementsPerTrip() && !(capacity && capacity->isStatic())) {
    storedTrips = std::clamp<int64_t>(MaxSpareElements / *elementsPerTrip(), 1, MaxStoredTrips);
    record(loop, storedTrips + 1, largest); // All later trips overwrite the last row.
  } else if (capacity) {
    record(loop, *capacity, largest);
  } else {
    ValueMap map;
    Node &copy = *recompute(builder, loop, map);
    record(copy, Dim(tripCount), largest);
  }
}

void Tape::countTrips() {
  if (runsAllTrips(builder, loop))
    tripCount = max(builder[loop.input(0)], 0);
  else
    tripCount = carry(loop, builder.constant(0, DType::Long), [](Val count) { return count + 1; });
}

std::optional<int64_t> Tape::elementsPerTrip() const {
  int64_t elements = 1;
  for (const Type &type : carriedTypes) {
    if (!type.isStatic())
      return std::nullopt;
    elements += product(type.sizes());
  }
  return elements;
}

std::optional<Dim> Tape::capacityBeforehand() const {
  std::optional<int64_t> elements = elementsPerTrip();
  if (!elements)
    return std::nullopt;
  if (runsAllTrips(builder, loop))
    return Dim(tripCount);
  Dim bound(builder[loop.input(0)]);
  if (bound.isStatic() && bound.constant() <= MaxSpareElements / *elements)
    return bound;
  return std::nullopt;
}

/// The greatest size that each carried value has along each axis, in any trip.
std::vector<Dims> Tape::largestSizes() {
  std::vector<Dims> all;
  for (auto [index, type] : llvm::enumerate(carriedTypes)) {
    Val value = builder[loop.blocks()[0]->inputs()[index + 1]];
    Dims &sizes = all.emplace_back(toDims(type.sizes()));
    for (int64_t axis : range(type.rank()))
      if (type.sizes()[axis] == Dynamic)
        sizes[axis] =
            Dim(carry(loop, builder.constant(0, DType::Long), [&](Val most) { return max(most, value.size(axis)); }));
  }
  return all;
}

void Tape::record(Node &recorder, const Dim &maxTrips, ArrayRef<Dims> largest) {
  llvm::SaveAndRestore saved(builder.cursor);
  builder.moveBefore(recorder);
  Dim capacity = maximum(maxTrips, 1);
  const Block &body = *recorder.blocks()[0];
  Val trip = builder[body.inputs()[0]];
  for (auto [index, type] : llvm::enumerate(carriedTypes)) {
    Val value = builder[body.inputs()[index + 1]];
    buffers.push_back(carry(recorder, newBuffer(builder, capacity, largest[index], type.dtype()), [&](Val buffer) {
      return stored(buffer, storedTrips ? min(trip, storedTrips) : trip, value);
    }));
    for (int64_t axis : range(type.rank()))
      if (type.sizes()[axis] == Dynamic)
        buffers.push_back(carry(recorder, newBuffer(builder, capacity, {}, DType::Long),
                                [&](Val buffer) { return stored(buffer, trip, value.size(axis).toVal(builder)); }));
  }
}

Vals Tape::inputsOf(Val trip, const Block &originalBody) const {
  Val first = storedTrips ? min(trip, storedTrips - 1) : trip;
  Vals inputs = storedInputs(first);
  if (storedTrips)
    inputs =
        builder.loop(trip - first, builder.constant(true, DType::Bool), inputs, [&](Val step, const Vals &carried) {
          ValueMap map{{originalBody.inputs()[0], (first + step).value()}};
          for (auto [input, value] : llvm::zip_equal(originalBody.inputs().drop_front(), carried))
            map[input] = value.value();
          for (const Node &node : originalBody.nodes())
            recompute(builder, node, map);
          Vals yielded{builder.constant(true, DType::Bool)};
          for (Value *result : originalBody.results().drop_front())
            yielded.push_back(builder[map.contains(result) ? map[result] : result]);
          return yielded;
        });
  inputs.insert(inputs.begin(), trip);
  return inputs;
}

Vals Tape::storedInputs(Val trip) const {
  Vals inputs;
  auto buffer = buffers.begin();
  for (const Type &type : carriedTypes) {
    Val value = loaded(*buffer++, trip);
    for (int64_t axis : range(type.rank()))
      if (type.sizes()[axis] == Dynamic)
        value = slice(value, axis, 0, Dim(loaded(*buffer++, trip)));
    inputs.push_back(value);
  }
  return inputs;
}

} // namespace gradus::differentiation
