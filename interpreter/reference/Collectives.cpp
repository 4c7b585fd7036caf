#include "interpreter/reference/Collectives.h"

#include "ir/ops/training/Collectives.h"

namespace gradus {

void requireRanks(const Graph &graph, const Communicator *ranks) {
  int64_t count = ranks ? ranks->size() : 1;
  graph.body().walk([&](const Node &node) {
    if (isCollective(node) && node.intAttribute("ranks") != count)
      throw Diagnostic(node.location, gradus::format("{0} is for {1} ranks, but this run has {2}", node.kind(),
                                                     node.intAttribute("ranks"), count));
  });
}

Walker::Runner collectiveRunner(const Node &collective, Communicator &ranks) {
  if (isAllGather(collective))
    return [&ranks](ArrayRef<Tensor> operands, llvm::MutableArrayRef<Tensor> results) {
      results[0] = ranks.gather(operands[0]);
    };
  return [&ranks](ArrayRef<Tensor> operands, llvm::MutableArrayRef<Tensor> results) {
    results[0] = operands[0].isExclusive() ? operands[0] : operands[0].clone();
    ranks.sum(results[0].data(), results[0].dtype(), results[0].numel());
  };
}

} // namespace gradus
