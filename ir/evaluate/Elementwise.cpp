#include "ir/evaluate/Kernels.h"
#include "ir/evaluate/Wide.h"

namespace gradus::reference {
namespace {

/// Operands are widened this many elements at a time, so that the copies stay in the cache.
constexpr int64_t ChunkSize = 512;

/// Replaces each `a[i]` by the result for `a[i]` and `b[i]`.
template <class Wide> struct Chunk {
  Wide a[ChunkSize];
  Wide b[ChunkSize];
  int64_t size;

  template <class F> void map(F formula) {
    for (int64_t i = 0; i < size; ++i) {
      if constexpr (std::invocable<F, Wide>)
        a[i] = formula(a[i]);
      else
        a[i] = formula(a[i], b[i]);
    }
  }
};

int64_t integerPower(int64_t base, int64_t exponent) {
  if (exponent < 0)
    return base == 1 ? 1 : base != -1 ? 0 : exponent % 2 ? -1 : 1;
  int64_t result = 1;
  for (; exponent; exponent >>= 1, base = times(base, base))
    if (exponent & 1)
      result = times(result, base);
  return result;
}

[[noreturn]] void failUndefined(const Node &node, DType dtype) {
  failAt(node, "{0} is not defined for {1}", node.kind(), dtype);
}

void computeSpecific(const Node &node, DType dtype, Chunk<double> &chunk) {
  switch (node.primitive()) {
  case Primitive::Neg: return chunk.map([](double x) { return -x; });
  case Primitive::Abs: return chunk.map([](double x) { return std::fabs(x); });
  case Primitive::Floor: return chunk.map([](double x) { return std::floor(x); });
  case Primitive::Ceil: return chunk.map([](double x) { return std::ceil(x); });
  case Primitive::Round: return chunk.map([](double x) { return std::nearbyint(x); });
  case Primitive::Sqrt: return chunk.map([](double x) { return std::sqrt(x); });
  case Primitive::Exp: return chunk.map([](double x) { return std::exp(x); });
  case Primitive::Log: return chunk.map([](double x) { return std::log(x); });
  case Primitive::Tanh: return chunk.map([](double x) { return std::tanh(x); });
  case Primitive::Erf: return chunk.map([](double x) { return std::erf(x); });
  case Primitive::Sigmoid:
    return chunk.map([](double x) { return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x)); });
  case Primitive::Expm1: return chunk.map([](double x) { return std::expm1(x); });
  case Primitive::Log1p: return chunk.map([](double x) { return std::log1p(x); });
  case Primitive::Sin: return chunk.map([](double x) { return std::sin(x); });
  case Primitive::Cos: return chunk.map([](double x) { return std::cos(x); });
  case Primitive::Div: return chunk.map([](double a, double b) { return a / b; });
  case Primitive::Rem: return chunk.map([](double a, double b) { return std::fmod(a, b); });
  case Primitive::Pow: return chunk.map([](double a, double b) { return std::pow(a, b); });
  case Primitive::Atan2: return chunk.map([](double a, double b) { return std::atan2(a, b); });
  default: failUndefined(node, dtype);
  }
}

void computeSpecific(const Node &node, DType dtype, Chunk<int64_t> &chunk) {
  constexpr int64_t Zero = 0;
  auto isShift = [bits = 8 * byteSize(dtype)](int64_t count) { return count >= 0 && count < bits; };
  switch (node.primitive()) {
  case Primitive::Neg: return chunk.map([&](int64_t x) { return minus(Zero, x); });
  case Primitive::Abs: return chunk.map([&](int64_t x) { return x < 0 ? minus(Zero, x) : x; });
  case Primitive::Floor:
  case Primitive::Ceil:
  case Primitive::Round: return;
  case Primitive::Div:
    return chunk.map([&](int64_t a, int64_t b) { return b == 0 ? 0 : b == -1 ? minus(Zero, a) : a / b; });
  case Primitive::Rem: return chunk.map([](int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; });
  case Primitive::Pow: return chunk.map(integerPower);
  case Primitive::And: return chunk.map([](int64_t a, int64_t b) { return a & b; });
  case Primitive::Or: return chunk.map([](int64_t a, int64_t b) { return a | b; });
  case Primitive::Xor: return chunk.map([](int64_t a, int64_t b) { return a ^ b; });
  case Primitive::ShiftLeft: return chunk.map([&](int64_t a, int64_t b) { return isShift(b) ? a << b : 0; });
  case Primitive::ShiftRight: return chunk.map([&](int64_t a, int64_t b) { return a >> (isShift(b) ? b : 63); });
  default: failUndefined(node, dtype);
  }
}

template <class Wide> void compute(const Node &node, DType dtype, Chunk<Wide> &chunk) {
  switch (node.primitive()) {
  case Primitive::Convert: return;
  case Primitive::Add: return chunk.map([](Wide a, Wide b) { return plus(a, b); });
  case Primitive::Sub: return chunk.map([](Wide a, Wide b) { return minus(a, b); });
  case Primitive::Mul: return chunk.map([](Wide a, Wide b) { return times(a, b); });
  case Primitive::Max: return chunk.map([](Wide a, Wide b) { return greater(a, b); });
  case Primitive::Min: return chunk.map([](Wide a, Wide b) { return lesser(a, b); });
  case Primitive::Eq: return chunk.map([](Wide a, Wide b) { return a == b; });
  case Primitive::Ne: return chunk.map([](Wide a, Wide b) { return a != b; });
  case Primitive::Lt: return chunk.map([](Wide a, Wide b) { return a < b; });
  case Primitive::Le: return chunk.map([](Wide a, Wide b) { return a <= b; });
  default: return computeSpecific(node, dtype, chunk);
  }
}

template <class Wide> void computeAll(const Node &node, Operands operands, const Tensor &result) {
  Chunk<Wide> chunk;
  for (int64_t first = 0, count = result.numel(); first < count; first += ChunkSize) {
    chunk.size = std::min(ChunkSize, count - first);
    load(operands[0], first, llvm::MutableArrayRef<Wide>(chunk.a, chunk.size));
    if (operands.size() > 1)
      load(operands[1], first, llvm::MutableArrayRef<Wide>(chunk.b, chunk.size));
    compute(node, operands[0].dtype(), chunk);
    store(ArrayRef<Wide>(chunk.a, chunk.size), result, first);
  }
}

Tensor check(const Node &node, const Tensor &x, const Tensor &ok) {
  const uint8_t *begin = ok.dataAs<uint8_t>(), *end = begin + ok.numel();
  const uint8_t *failure = std::find(begin, end, 0);
  if (failure != end)
    throw failedCheck(node, x.sizes() == ok.sizes() ? x.get(failure - begin) : Scalar());
  return x;
}

void select(const Tensor &condition, const Tensor &a, const Tensor &b, const Tensor &result) {
  withWord(result.dtype(), [&]<class Word>(Word) {
    for (int64_t i = 0, count = result.numel(); i < count; ++i)
      result.dataAs<Word>()[i] = (condition.dataAs<uint8_t>()[i] ? a : b).template dataAs<Word>()[i];
  });
}

/// An operand that may be overwritten, else new elements.
Tensor resultFor(DType dtype, Operands operands) {
  for (const Tensor &operand : operands)
    if (operand.isExclusive() && operand.dtype() == dtype)
      return operand;
  return {dtype, operands[0].sizes()};
}

} // namespace

Tensor evaluateElementwise(const Node &node, Operands operands) {
  const Tensor &x = operands[0];
  if (node.primitive() == Primitive::Copy)
    return x;
  if (node.primitive() == Primitive::Check)
    return check(node, x, operands[1]);
  for (const Tensor &other : operands)
    if (other.sizes() != x.sizes())
      failAt(node, "the sizes {0} and {1} do not match", toString(x.sizes()), toString(other.sizes()));

  Tensor result = resultFor(node.output()->type.dtype(), operands);
  if (node.primitive() == Primitive::Select) {
    select(x, operands[1], operands[2], result);
  } else if (node.primitive() == Primitive::Convert && isFloating(x.dtype()) != isFloating(result.dtype())) {
    for (int64_t i = 0, count = x.numel(); i < count; ++i)
      result.set(i, x.get(i));
  } else {
    withWide(x.dtype(), [&]<class Wide>(Wide) { computeAll<Wide>(node, operands, result); });
  }
  return result;
}

} // namespace gradus::reference
