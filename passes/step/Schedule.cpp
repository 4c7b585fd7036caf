#include "passes/step/Schedule.h"

#include "ir/Primitives.h"

#include <numbers>

namespace gradus {

static Val decayFactor(const Schedule &schedule, Val step) {
  Val t = convert(step, DType::Double);
  auto progress = [&] {
    if (schedule.totalSteps < 1)
      fail(step, "this learning-rate schedule needs the length of the run: give --steps");
    return t / schedule.totalSteps;
  };
  switch (schedule.kind) {
  case Schedule::Kind::Constant: break;
  case Schedule::Kind::Cosine: return (1 + cos(progress() * std::numbers::pi)) / 2;
  case Schedule::Kind::Step: return pow(schedule.gamma, convert(step / schedule.period, DType::Double));
  case Schedule::Kind::Exponential: return pow(schedule.gamma, t);
  case Schedule::Kind::Inverse: return pow(1 + t * schedule.gamma, -schedule.power);
  case Schedule::Kind::Polynomial: return pow(max(1 - progress(), 0), schedule.power);
  }
  return step.builder().constant(1, DType::Double);
}

Val scheduleFactor(const Schedule &schedule, Val step) {
  Val factor = decayFactor(schedule, step);
  if (schedule.warmup == 0)
    return factor;
  return factor * min((convert(step, DType::Double) + 1) / schedule.warmup, 1);
}

} // namespace gradus
