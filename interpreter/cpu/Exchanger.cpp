#include "interpreter/cpu/Exchanger.h"

namespace gradus {

Exchanger::Exchanger(const Plan &plan, std::byte *arena, Communicator &ranks)
    : plan(plan), arena(arena), ranks(ranks), pending(plan.exchanges.size()) {
  if (std::optional<int64_t> other = ranks.firstToDiffer(plan.messageFormat))
    throw Diagnostic({}, gradus::format("ranks 0 and {0} lay out their gradients differently", *other))
        .note({}, "run one build of Gradus everywhere, and on unlike processors set GRADUS_CPU_TILES to one value");
}

void Exchanger::perform(int32_t number) {
  const Launch &launch = plan.launches[number];
  auto [isGather, dtype, sent, received, bytes] = plan.exchanges[launch.exchange];
  Communicator::Pending &own = pending[launch.exchange];
  unfinished += launch.isFinish ? -1 : 1;
  if (launch.isFinish)
    ranks.finish(own);
  else if (isGather)
    own = ranks.startGather(arena + sent, arena + received, bytes);
  else
    own = ranks.startSum(arena + sent, dtype, bytes / byteSize(dtype));
}

void Exchanger::progress() {
  if (unfinished > 0)
    ranks.progress();
}

std::string describeExchange(const Plan &plan, const Launch &launch) {
  const Plan::Exchange &exchange = plan.exchanges[launch.exchange];
  return gradus::format("{0} {1} {2} of {3} bytes", launch.isFinish ? "finish" : "start",
                        exchange.isGather ? "all-gather" : "all-reduce", launch.exchange, exchange.bytes);
}

} // namespace gradus
