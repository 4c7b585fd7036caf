#include "passes/Decompose.h"
#include "passes/Simplify.h"
#include "passes/kernels/Fuse.h"
#include "passes/kernels/Plan.h"
#include "tools/common/Tool.h"
#include "tools/opt/PassTable.h"

namespace gradus {
namespace {

llvm::cl::opt<unsigned> planThreads("threads", llvm::cl::init(1), llvm::cl::cat(toolOptions()),
                                    llvm::cl::desc("The threads that --plan-memory plans for"));

enum class LastPass : uint8_t { Layout, Fuse, PlanMemory };

/// These passes hand on more than the text holds (a weight's blocks), so each one starts from the first. They take the
/// inputs that the graph writes for its state, and the default target, so that they print the same on any machine.
Error lower(Graph &graph, LastPass last) {
  Target target{.threads = std::max(1U, planThreads.getValue())};
  StateLayouts state;
  for (const Node &node : graph.body().nodes())
    if (node.primitive() == Primitive::Write)
      state.try_emplace(node.input(0)->name);
  return guarded([&] {
    throwIf(decompose(graph));
    throwIf(simplify(graph));
    throwIf(chooseLayouts(graph, target, state));
    if (last >= LastPass::Fuse)
      throwIf(fuse(graph, state));
    if (last >= LastPass::PlanMemory)
      throwIf(planMemory(graph, target, state));
  });
}

} // namespace

void addKernelPasses(PassTable &table) {
  auto add = [&](StringRef name, StringRef summary, LastPass last) {
    table.push_back({name, summary, PassEntry::Needs::Specialized,
                     [last](Graph &graph, const Bindings &) { return lower(graph, last); },
                     /*leavesSpecialized=*/false});
  };
  add("layout", "Choose each value's order in memory, and split long reductions", LastPass::Layout);
  add("fuse", "Choose layouts, then group the nodes into kernels", LastPass::Fuse);
  add("plan-memory", "Fuse, then schedule the kernels and give each result its place", LastPass::PlanMemory);
}

} // namespace gradus
