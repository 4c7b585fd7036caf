#include "interpreter/runtime/Flow.h"

namespace gradus::runtime {

static bool perform(Tables tables, const Action &action, std::byte **variables, RegionRunner runRegion) {
  Span<int32_t> operands = tables[action.operands];
  auto operand = [&](int index) -> std::byte *& { return variables[operands[index]]; };
  auto holds = [&](int index) { return *operand(index) != std::byte{0}; };
  auto count = [&](int index) -> int64_t & { return *reinterpret_cast<int64_t *>(operand(index)); };
  switch (action.kind) {
  case Action::Run: return runRegion(action.number, operands);
  case Action::Copy: __builtin_memcpy(operand(1), operand(0), action.number); break;
  case Action::Swap: exchangeValues(operand(0), operand(1)); break;
  case Action::If: return run(tables, action.blocks[holds(0) ? 0 : 1], variables, runRegion);
  case Action::Loop:
    for (int64_t trip = 0; trip < count(0) && holds(1); ++trip) {
      count(2) = trip;
      if (!run(tables, action.blocks[0], variables, runRegion))
        return false;
    }
  }
  return true;
}

bool run(Tables tables, List<Action> actions, std::byte **variables, RegionRunner runRegion) {
  for (const Action &action : tables[actions])
    if (!perform(tables, action, variables, runRegion))
      return false;
  return true;
}

} // namespace gradus::runtime
