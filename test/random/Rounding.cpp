#include "test/random/Rounding.h"

#include "interpreter/reference/Walker.h"
#include "ir/Evaluate.h"
#include "ir/evaluate/Wide.h"
#include "passes/Decompose.h"

#include <bit>
#include <cfloat>
#include <cmath>
#include <random>

namespace gradus::test {
namespace {

constexpr double LeastHalf = 0x1p-24;

double epsilonOf(DType dtype) {
  return dtype == DType::Double  ? DBL_EPSILON
         : dtype == DType::Float ? FLT_EPSILON
         : dtype == DType::Half  ? 0x1p-10
                                 : 0x1p-7;
}

std::vector<double> elementsOf(const Tensor &tensor) {
  if (isFloating(tensor.dtype()))
    return reference::loadAll<double>(tensor);
  std::vector<int64_t> whole = reference::loadAll<int64_t>(tensor);
  return {whole.begin(), whole.end()};
}

/// In a 16-bit type, too many rounded results are whole by chance.
bool isSmallWholeNumber(double value, DType dtype) {
  return std::abs(value) * epsilonOf(dtype) < 0x1p-6 && value == static_cast<double>(static_cast<int64_t>(value));
}

/// Good enough in its high bits, and much quicker than a library's hash.
uint64_t scrambled(uint64_t bits) {
  constexpr uint64_t GoldenRatio = 0x9E3779B97F4A7C15;
  for (int round = 0; round < 2; ++round)
    bits = (bits ^ bits >> 32) * GoldenRatio;
  return bits;
}

Tensor magnitudeOf(const Tensor &tensor) {
  if (!isFloating(tensor.dtype()))
    return tensor;
  Tensor copy = tensor.clone();
  int64_t width = byteSize(copy.dtype());
  for (int64_t signByte = width - 1, end = copy.byteCount(); signByte < end; signByte += width)
    copy.data()[signByte] &= std::byte{0x7F};
  return copy;
}

/// An element's error is at most `ofResult` times itself, plus `ofTerms` times the sum of its terms' magnitudes.
struct Bound {
  double ofResult = 0;
  double ofTerms = 0;
  /// A whole number from one IEEE operation is nearly always exact, and often an index.
  bool sparesWholeNumbers = false;
};

Bound boundOf(const Node &node, ArrayRef<Tensor> operands, const Tensor &result) {
  double own = epsilonOf(result.dtype()), working = epsilonOf(computeType(result.dtype()));
  double terms = 1;
  switch (node.primitive()) {
  case Primitive::Add:
  case Primitive::Sub:
  case Primitive::Mul:
  case Primitive::Div:
  case Primitive::Sqrt: return {own, 0, true};
  // A value that tips to the next 16-bit number changes others enough to tip some of them, wherever they stood.
  case Primitive::Convert: return {holdsExactly(result.dtype(), operands[0].dtype()) ? 0 : own, 0, true};
  case Primitive::Pow:
  case Primitive::Atan2: return {std::max(own, 4 * working)};
  case Primitive::Scatter:
    return combineOf(node) == Combine::Add || combineOf(node) == Combine::Mul ? Bound{own, own} : Bound();
  case Primitive::Scan: terms = operands[0].sizes()[node.intAttribute("axis")]; break;
  case Primitive::Reduce:
  case Primitive::Contract:
    for (int64_t axis : node.intsAttribute("axes"))
      terms *= std::max(operands.front().sizes()[axis], operands.back().sizes()[axis]);
    break;
  default:
    bool isFunction = node.primitive() >= Primitive::Exp && node.primitive() <= Primitive::Cos;
    return {isFunction ? std::max(own, 4 * working) : 0};
  }
  // The errors of a sum add up like a random walk, unless the terms are alike and so round alike.
  double growth = std::sqrt(terms) + terms / 64;
  Combine combine = node.primitive() == Primitive::Contract ? Combine::Add : combineOf(node);
  if (combine != Combine::Add && combine != Combine::Mul)
    return {};
  return {own + growth * working, working};
}

class LiteralProgram : public Program {
public:
  LiteralProgram(std::unique_ptr<Graph> primitives, State &state, bool isNoisy)
      : graph(std::move(primitives)), state(state), isNoisy(isNoisy),
        walker(*graph, {.runnerFor = [this](const Node &node) { return runnerFor(node); }}) {}

  Expected<ArrayRef<Tensor>> run(ArrayRef<Tensor> feeds) override {
    std::vector<Tensor> inputs;
    const Tensor *feed = feeds.begin();
    for (const Value *input : graph->body().inputs())
      inputs.push_back(state.contains(input->name) ? state.get(input->name) : *feed++);
    if (Error failure = guarded([&] { outcome = walker.run(inputs); }))
      return failure;
    for (const auto &[position, tensor] : outcome.writes)
      state.set(graph->body().inputs()[position]->name, tensor);
    return outcome.results;
  }

  std::vector<KernelProfile> profile() const override { return {}; }

private:
  Walker::Runner runnerFor(const Node &node) {
    if (!isNoisy || node.primitive() > Primitive::Contract || node.primitive() == Primitive::Constant ||
        !isFloating(node.output()->type.dtype()))
      return {};
    return [this, &node, values = node.capturedValues()](auto captured, auto outputs) {
      SmallVector<Tensor, 3> operands;
      for (Value *input : node.inputs())
        operands.push_back(captured[llvm::find(values, input) - values.begin()]);
      outputs[0] = evaluateNoisily(node, operands);
    };
  }

  Tensor evaluateNoisily(const Node &node, ArrayRef<Tensor> operands) {
    SmallVector<Tensor, 3> shared(operands);
    Tensor exact = evaluate(node, shared), terms = exact;
    Bound bound = boundOf(node, operands, exact);
    if (bound.ofResult == 0)
      return exact;
    if (bound.ofTerms != 0) {
      llvm::transform(operands, shared.begin(), magnitudeOf);
      terms = evaluate(node, shared);
    }
    std::vector<double> values = elementsOf(exact), sums = bound.ofTerms != 0 ? elementsOf(terms) : values;
    // Equal values may round alike, and their errors then add up. In different lanes or tiles they need not.
    uint64_t salt = random();
    bool movesEqualValuesAlike = salt % 2;
    for (size_t position = 0; position < values.size(); ++position) {
      double &value = values[position];
      if (!std::isfinite(value) || (bound.sparesWholeNumbers && isSmallWholeNumber(value, exact.dtype())))
        continue;
      double reach = bound.ofResult * std::abs(value) + bound.ofTerms * std::abs(sums[position]);
      if (exact.dtype() == DType::Half && value != 0)
        reach = std::max(reach, LeastHalf);
      uint64_t key = movesEqualValuesAlike ? std::bit_cast<uint64_t>(value) : position;
      auto bits = static_cast<int64_t>(scrambled(key + salt) >> 41);
      value += reach * (1 - (bits & 1) * 2) * (0.5 + bits * 0x1p-24);
    }
    Tensor moved(exact.dtype(), exact.sizes());
    reference::store(ArrayRef(values), moved, 0);
    return moved;
  }

  std::unique_ptr<Graph> graph;
  State &state;
  bool isNoisy;
  std::minstd_rand random;
  Walker walker;
  Walker::Outcome outcome;
};

class LiteralBackend : public Backend {
public:
  explicit LiteralBackend(bool isNoisy) : isNoisy(isNoisy) {}

  std::unique_ptr<State> createState() override { return reference->createState(); }

  Expected<std::unique_ptr<Program>> compile(std::unique_ptr<Graph> graph, State &state) override {
    if (Error failure = decompose(*graph))
      return failure;
    return std::make_unique<LiteralProgram>(std::move(graph), state, isNoisy);
  }

private:
  bool isNoisy;
  std::unique_ptr<Backend> reference = throwIf(createBackend("reference", {.threads = 1}));
};

/// For each element: 0 between NaNs, and infinite between a NaN and a number.
std::vector<double> distances(const Tensor &a, const Tensor &b) {
  std::vector<double> all = elementsOf(a), others = elementsOf(b);
  for (size_t position = 0; position < all.size(); ++position) {
    double x = all[position], y = others[position];
    if (x == y)
      all[position] = a.dtype() == DType::Long && a.dataAs<int64_t>()[position] != b.dataAs<int64_t>()[position];
    else
      all[position] =
          std::isnan(x) || std::isnan(y) ? (std::isnan(x) && std::isnan(y) ? 0 : INFINITY) : std::abs(x - y);
  }
  return all;
}

} // namespace

std::unique_ptr<Backend> createLiteralBackend(bool isNoisy) { return std::make_unique<LiteralBackend>(isNoisy); }

void Judge::allowFor(Algorithm other) {
  for (const auto &[name, tensor] : other.exact) {
    std::vector<double> &spread = spreads[name];
    spread.resize(tensor.numel());
    for (auto [furthest, element] : llvm::zip(spread, elementsOf(tensor)))
      furthest = std::isnan(element) ? INFINITY : furthest;
  }
  algorithms.push_back(std::move(other));
}

std::string Judge::findMismatch(const Observations &actual) {
  // Noise tips a near tie about every other run, so this many leave a chance of one in millions that none does.
  constexpr int MaxNoisyRuns = 32;
  std::string mismatch = firstMismatch(actual);
  for (Algorithm &algorithm : llvm::reverse(algorithms))
    for (; !mismatch.empty() && algorithm.noisyRuns < MaxNoisyRuns; ++algorithm.noisyRuns) {
      llvm::consumeError(guarded([&] { widenSpreads(algorithm.exact, algorithm.runNoisily()); }));
      mismatch = firstMismatch(actual);
    }
  return mismatch;
}

void Judge::widenSpreads(const Observations &exact, const Observations &noisy) {
  for (const auto &[name, wanted] : exact) {
    std::vector<double> &spread = spreads[name];
    spread.resize(wanted.numel());
    const Tensor &moved = noisy.at(name);
    if (moved.sizes() == wanted.sizes())
      for (auto [furthest, distance] : llvm::zip(spread, distances(wanted, moved)))
        furthest = std::max(furthest, distance);
  }
}

std::string Judge::firstMismatch(const Observations &actual) const {
  // A few runs show less than the worst case.
  constexpr double Margin = 4;
  for (const auto &[name, wanted] : expected()) {
    const Tensor &found = actual.at(name);
    if (found.dtype() != wanted.dtype() || found.sizes() != wanted.sizes())
      return name + " has another type";
    if (found == wanted)
      continue;
    auto spread = spreads.find(name);
    for (auto [position, distance] : llvm::enumerate(distances(wanted, found))) {
      // Instructions for bfloat16 take subnormal numbers for 0.
      double tolerance = FLT_MIN + (spread == spreads.end() ? 0 : Margin * spread->second[position]);
      if (distance > tolerance)
        return gradus::format("{0} : {1} has {2} at {3}, but should have {4} within {5:e}", name, Type::of(wanted),
                              found.get(position), position, wanted.get(position), tolerance);
    }
  }
  return "";
}

} // namespace gradus::test
