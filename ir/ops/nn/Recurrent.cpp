#include "ir/ops/Random.h"
#include "ir/ops/SizeChecks.h"
#include "ir/ops/nn/Lookups.h"
#include "ir/ops/nn/PackedSequences.h"

namespace gradus {
namespace {

enum class Kind : uint8_t { Tanh, Relu, Gru, Lstm };

struct Weights {
  Val input;
  Val hidden;
  OptionalVal inputBias;
  OptionalVal hiddenBias;
  OptionalVal projection;
};

/// Matrices with a row for each sequence, in the compute type. Only an LSTM has a cell.
struct State {
  Val hidden;
  Val cell;
};

/// One direction of one layer, over rows that hold the sequences one after another. A thread then keeps its
/// sequences from the first product to the last.
class Recurrence {
public:
  Recurrence(Kind kind, const Weights &weights, Val rows, int64_t steps, const State &initial)
      : kind(kind), weights(weights), steps(steps),
        width((kind == Kind::Lstm ? initial.cell : initial.hidden).extent(1)) {
    checkWeights(initial);
    // All that does not depend on the state is computed for all steps at once, and so is its gradient.
    inputs =
        affineOfRows(rows, weights.input, weights.inputBias, kind == Kind::Gru ? std::nullopt : weights.hiddenBias);
    inputs = splitAxis(inputs, 0, {initial.hidden.size(0), steps});
    if (weights.hiddenBias && kind == Kind::Gru)
      hiddenBiases = broadcastTo(widen(*weights.hiddenBias), inputs.sizes());
  }

  State step(const State &state, int64_t time) const {
    Val fromInput = elementAt(inputs, 1, time);
    Val fromState = product(state.hidden, weights.hidden);
    if (kind == Kind::Gru)
      return stepGru(state, fromInput, hiddenBiases ? fromState + elementAt(hiddenBiases, 1, time) : fromState);
    Val gates = fromState + fromInput;
    if (kind == Kind::Lstm)
      return stepLstm(state, gates);
    return {kind == Kind::Tanh ? tanh(gates) : gates.builder().call("aten::relu", {gates})};
  }

  /// The outputs of all steps, as rows. `state` goes from initial to final, and rests where a sequence is not active.
  Val unroll(State &state, Val isActive, bool backward) const {
    Vals outputs(steps);
    for (int64_t taken = 0; taken < steps; ++taken) {
      int64_t time = backward ? steps - 1 - taken : taken;
      State next = step(state, time);
      outputs[time] = unsqueeze(convert(next.hidden, weights.hidden.dtype()), 1);
      if (isActive) {
        Val moves = unsqueeze(elementAt(isActive, 0, time), 1);
        next = {where(moves, next.hidden, state.hidden), next.cell ? where(moves, next.cell, state.cell) : Val()};
      }
      state = next;
    }
    return mergeAxes(concat(outputs, 1), 0, 2);
  }

private:
  static Val product(Val x, Val weight) { return affine(convert(x, weight.dtype()), weight, {}); }
  Val gate(Val gates, int64_t index) const { return slice(gates, 1, index * width, width); }

  State stepGru(const State &state, Val fromInput, Val fromState) const {
    auto opening = [&](int64_t index) {
      Val part = gate(fromInput, index);
      return sigmoid(part + gate(fromState, index));
    };
    Val reset = opening(0), keep = opening(1), recalled = reset * gate(fromState, 2);
    Val candidate = tanh(gate(fromInput, 2) + recalled);
    return {(state.hidden - candidate) * keep + candidate};
  }

  State stepLstm(const State &state, Val gates) const {
    Val admit = sigmoid(gate(gates, 0)), keep = sigmoid(gate(gates, 1));
    Val candidate = tanh(gate(gates, 2)), emit = sigmoid(gate(gates, 3));
    Val kept = keep * state.cell, cell = kept + admit * candidate, hidden = emit * tanh(cell);
    return {weights.projection ? product(hidden, *weights.projection) : hidden, cell};
  }

  void checkWeights(const State &initial) const {
    int64_t gateRows = width * (kind == Kind::Lstm ? 4 : kind == Kind::Gru ? 3 : 1);
    requireRank(weights.input, 2);
    requireSizes(weights.input, {gateRows, weights.input.size(1)});
    requireSizes(weights.hidden, {gateRows, weights.projection ? initial.hidden.size(1) : Dim(width)});
    if (weights.projection)
      requireSizes(*weights.projection, {initial.hidden.size(1), width});
    for (const OptionalVal &bias : {weights.inputBias, weights.hiddenBias})
      if (bias)
        requireSizes(*bias, {gateRows});
    for (const OptionalVal &other : {OptionalVal(weights.hidden), weights.hiddenBias, weights.projection})
      if (other)
        requireSameType(weights.input, *other);
  }

  Kind kind;
  const Weights &weights;
  int64_t steps;
  int64_t width;
  Val inputs;
  Val hiddenBiases;
};

/// The tensors of a state, checked against `x`; all have this rank and `batch` rows.
Vals checkedState(Kind kind, Val x, const Vals &parts, int64_t rank, const Dim &batch) {
  requireFloating(x);
  if (parts.size() != (kind == Kind::Lstm ? 2 : 1))
    fail(x, "the state must be a list of two tensors, hidden and cell, but has {0}", parts.size());
  Vals wide;
  for (Val part : parts) {
    requireRank(part, rank);
    requireSameType(x, part);
    if (mismatched(part.size(-2), batch))
      fail(x, "{0} has {1} sequences, but the state {2} is for {3}", x, batch, part, part.size(-2));
    wide.push_back(widen(part));
  }
  return wide;
}

Arg applyCell(Kind kind, Val x, const Vals &given, const Weights &weights) {
  requireRank(x, 2);
  Vals parts = checkedState(kind, x, given, 2, x.size(0));
  State state{parts.front(), kind == Kind::Lstm ? parts.back() : Val()};
  State next = Recurrence(kind, weights, x, 1, state).step(state, 0);
  Val hidden = convert(next.hidden, x.dtype());
  return next.cell ? Arg(Vals{hidden, convert(next.cell, x.dtype())}) : Arg(hidden);
}

/// Layers in sequence, each of one direction or two.
struct Stack {
  Kind kind;
  Vals parameters;
  bool hasBiases;
  int64_t layers;
  double dropoutRate;
  bool isBidirectional;

  /// From [steps, sequences, features] to the outputs alike, then the final state. `isActive`, unless null, says in
  /// which steps each sequence runs.
  Vals run(Val x, Val isActive, const Vals &given) const {
    requireUnrollable(x, x.extent(0));
    int64_t directions = isBidirectional ? 2 : 1;
    Vals initial = checkedState(kind, x, given, 3, x.size(1));
    for (Val part : given)
      if (layers <= 0 || part.extent(0) % directions != 0 || part.extent(0) / directions != layers)
        fail(x, "{0} holds {1} states, but there are {2} layers of {3} direction(s)", part, part.size(0), layers,
             directions);
    bool projects = initial.front().extent(2) != initial.back().extent(2);
    int64_t perDirection = 2 + 2 * hasBiases + projects;
    if (parameters.size() != layers * directions * perDirection)
      fail(x, "there are {0} parameters, but the layers need {1}", parameters.size(),
           layers * directions * perDirection);

    Val rows = mergeAxes(transpose(x, 0, 1), 0, 2);
    Vals hiddens, cells;
    for (int64_t layer : range(layers)) {
      if (layer > 0 && dropoutRate != 0)
        rows = dropout(rows, dropoutRate);
      Vals outputs;
      for (int64_t direction : range(directions)) {
        int64_t index = layer * directions + direction;
        Weights weights = weightsFrom(ArrayRef(parameters).slice(index * perDirection, perDirection), projects);
        State state{elementAt(initial.front(), 0, index), kind == Kind::Lstm ? elementAt(initial[1], 0, index) : Val()};
        outputs.push_back(Recurrence(kind, weights, rows, x.extent(0), state).unroll(state, isActive, direction == 1));
        hiddens.push_back(unsqueeze(state.hidden, 0));
        if (state.cell)
          cells.push_back(unsqueeze(state.cell, 0));
      }
      rows = concat(outputs, 1);
    }
    Vals results = {transpose(splitAxis(rows, 0, sizesOf(x, {1, 0})), 0, 1), convert(concat(hiddens, 0), rows.dtype())};
    if (!cells.empty())
      results.push_back(convert(concat(cells, 0), rows.dtype()));
    return results;
  }

  Weights weightsFrom(ArrayRef<Val> list, bool projects) const {
    return {list[0], list[1], hasBiases ? OptionalVal(list[2]) : std::nullopt,
            hasBiases ? OptionalVal(list[3]) : std::nullopt, projects ? OptionalVal(list.back()) : std::nullopt};
  }
};

Vals runPadded(const Stack &stack, Val x, const Vals &state, bool isBatchFirst) {
  requireRank(x, 3);
  Vals results = stack.run(isBatchFirst ? transpose(x, 0, 1) : x, Val(), state);
  if (isBatchFirst)
    results[0] = transpose(results[0], 0, 1);
  return results;
}

Vals runPacked(const Stack &stack, Val rows, Val batchSizes, const Vals &state) {
  requireRank(rows, 2);
  if (state.empty())
    fail(rows, "the state is an empty list");
  Packing packing(batchSizes, state[0].size(1));
  Vals results = stack.run(packing.unpack(rows, 0), packing.isActive, state);
  results[0] = packing.pack(results[0], rows.size(0));
  return results;
}

void defineKind(OpSet &ops, Kind kind, StringRef name, StringRef title) {
  bool isLstm = kind == Kind::Lstm;
  std::string settings = gradus::format("{0} hx, Tensor[] params, bool has_biases, int num_layers, float dropout, "
                                        "bool train, bool bidirectional",
                                        isLstm ? "Tensor[]" : "Tensor");
  StringRef results = isLstm ? "(Tensor, Tensor, Tensor)" : "(Tensor, Tensor)";
  ops.composite(gradus::format("aten::{0}.input(Tensor input, {1}, bool batch_first) -> {2}", name, settings, results))
      .doc(gradus::format("Layers of {0} over sequences: the outputs, then the final state.", title))
      .autocast(Autocast::Lower)
      .random()
      .body([=](Val x, Vals state, Vals parameters, bool hasBiases, int64_t layers, double rate, bool training,
                bool isBidirectional, bool isBatchFirst) {
        return runPadded({kind, parameters, hasBiases, layers, training ? rate : 0, isBidirectional}, x, state,
                         isBatchFirst);
      });
  ops.composite(gradus::format("aten::{0}.data(Tensor data, Tensor batch_sizes, {1}) -> {2}", name, settings, results))
      .doc(gradus::format("Layers of {0} over packed sequences.", title))
      .autocast(Autocast::Lower)
      .random()
      .body([=](Val rows, Val batchSizes, Vals state, Vals parameters, bool hasBiases, int64_t layers, double rate,
                bool training, bool isBidirectional) {
        return runPacked({kind, parameters, hasBiases, layers, training ? rate : 0, isBidirectional}, rows, batchSizes,
                         state);
      });
  ops.composite(gradus::format("aten::{0}_cell(Tensor input, {1} hx, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, "
                               "Tensor? b_hh=None) -> {2}",
                               name, isLstm ? "Tensor[]" : "Tensor", isLstm ? "(Tensor, Tensor)" : "Tensor"))
      .doc(gradus::format("One step of {0}.", title))
      .autocast(Autocast::Lower)
      .body([=](Val x, Vals state, Val input, Val hidden, OptionalVal inputBias, OptionalVal hiddenBias) {
        return applyCell(kind, x, state, {input, hidden, inputBias, hiddenBias});
      });
}

} // namespace

void defineRecurrentLayers(OpSet &ops) {
  defineKind(ops, Kind::Lstm, "lstm", "long short-term memory");
  defineKind(ops, Kind::Gru, "gru", "gated recurrent units");
  defineKind(ops, Kind::Tanh, "rnn_tanh", "an Elman network with tanh");
  defineKind(ops, Kind::Relu, "rnn_relu", "an Elman network with ReLU");
}

} // namespace gradus
