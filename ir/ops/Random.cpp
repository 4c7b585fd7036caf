#include "ir/ops/Random.h"

#include <cmath>
#include <numbers>

namespace gradus {

/// The upper `count` bits of an `Int` or a `Long`, as a number that is not negative.
static Val upperBits(Val x, int64_t count) {
  return shiftRight(x, 8 * byteSize(x.dtype()) - count) & static_cast<int64_t>((uint64_t{1} << count) - 1);
}

static Val xorShift(Val x, int64_t shift) { return x ^ upperBits(x, 8 * byteSize(x.dtype()) - shift); }

// The constants are those of SplitMix64.
Val mixKey(Val key, Operand salt) {
  Val x = key.asNumber(false) + salt.toVal(key.builder()) * static_cast<int64_t>(0x9e3779b97f4a7c15);
  x = xorShift(x, 30) * static_cast<int64_t>(0xbf58476d1ce4e5b9);
  x = xorShift(x, 27) * static_cast<int64_t>(0x94d049bb133111eb);
  return xorShift(x, 31);
}

// Three rounds of 32-bit multiplies, which every vector unit has, with the constants of Wellons's "triple32". The key's
// second half enters after the first round, so that two streams are not shifted copies of each other.
Val randomBits(Builder &builder, const Dims &sizes) {
  if (!builder.effects.randomKey)
    fail(builder, "random numbers cannot be drawn here");
  Val key = mixKey(builder.effects.randomKey(), 1);
  Dim count = product(sizes);
  Val index = iota(builder, count);
  if (!count.isStatic() || count.constant() > int64_t{1} << 32)
    key = mixKey(key, shiftRight(index, 32));
  auto shaped = [&](Val x) { return x.rank() == 0 ? convert(x, DType::Int) : reshape(convert(x, DType::Int), sizes); };
  Val first = shaped(key);
  Val second = shaped(shiftRight(key, 32));
  Val x = shaped(index) + first;
  x = (xorShift(x, 17) * static_cast<int32_t>(0xed5ad4bb)) ^ second;
  x = xorShift(x, 11) * static_cast<int32_t>(0xac4c1b51);
  x = xorShift(x, 15) * static_cast<int32_t>(0x31848bab);
  return xorShift(x, 14);
}

Val randomLongs(Builder &builder, const Dims &sizes) {
  Val upper = shiftLeft(convert(upperBits(randomBits(builder, sizes), 31), DType::Long), 32);
  return upper | (convert(randomBits(builder, sizes), DType::Long) & int64_t{0xffffffff});
}

// Draws only as many bits as the type holds, so that nothing rounds up to 1.
Val randomUniform(Builder &builder, const Dims &sizes, DType dtype) {
  if (dtype == DType::Double)
    return convert(shiftRight(randomLongs(builder, sizes), 10), dtype) * std::ldexp(1.0, -53);
  int digits = dtype == DType::BFloat16 ? 8 : dtype == DType::Half ? 11 : 24;
  Val whole = convert(upperBits(randomBits(builder, sizes), digits), DType::Float);
  return convert(whole * std::ldexp(1.0, -digits), dtype);
}

// The Box-Muller transform.
Val randomNormal(Builder &builder, const Dims &sizes, DType dtype) {
  Val radius = sqrt(log(1 - randomUniform(builder, sizes, computeType(dtype))) * -2);
  Val angle = randomUniform(builder, sizes, computeType(dtype)) * (2 * std::numbers::pi);
  return convert(radius * cos(angle), dtype);
}

Val randomMask(Builder &builder, const Dims &sizes, double probability) {
  int64_t chances = std::llround(std::ldexp(probability, 32));
  if (chances <= 0 || chances >= int64_t{1} << 32)
    return full(builder, sizes, chances > 0, DType::Bool);
  return randomBits(builder, sizes) < chances + std::numeric_limits<int32_t>::min();
}

void requireDropoutRate(Builder &builder, double rate) {
  if (!(rate >= 0 && rate <= 1))
    fail(builder, "the dropout probability must be between 0 and 1, not {0}", Scalar(rate));
}

Val dropout(Val x, double rate, const Dims &maskSizes) {
  Builder &builder = x.builder();
  requireDropoutRate(builder, rate);
  if (rate == 0)
    return x;
  if (!isFloating(x.dtype()))
    fail(x, "dropout needs a floating tensor, but {0} is {1}", x, x.dtype());
  Val wide = widen(x);
  Val scale = builder.constant(rate == 1 ? 0 : 1 / (1 - rate), wide.dtype());
  return convert(wide * where(randomMask(builder, maskSizes, 1 - rate), scale, 0), x.dtype());
}

} // namespace gradus
