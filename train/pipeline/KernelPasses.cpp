#include "passes/kernels/Fuse.h"
#include "passes/kernels/Legalize.h"
#include "passes/kernels/Plan.h"
#include "passes/kernels/Winograd.h"
#include "train/options/BackendFlags.h"
#include "train/pipeline/PassTable.h"

namespace gradus {
namespace {

enum class LastPass : uint8_t { Layout, Fuse, PlanMemory };

/// These passes hand on more than the text holds (a weight's blocks), so each one starts from the first. They take the
/// inputs that the graph writes for its state, and the default target, so that they print the same on any machine.
Error lower(Graph &graph, const Flags &flags, LastPass last) {
  Target target{.threads = static_cast<unsigned>(flags.count(PlanThreadsFlag, 1, MaxThreads).value_or(1))};
  StateLayouts state;
  for (const Node &node : graph.body().nodes())
    if (node.primitive() == Primitive::Write)
      state.try_emplace(node.input(0)->name);
  return guarded([&] {
    throwIf(decomposeFor(graph, target));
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
    table.push_back({name.str(), summary, PassEntry::Needs::Specialized,
                     [last](Graph &graph, const PassContext &context) { return lower(graph, context.flags, last); },
                     /*leavesSpecialized=*/false});
  };
  table.push_back({"winograd", "Take fewer multiplications for convolutions of stride 1", PassEntry::Needs::Specialized,
                   [](Graph &graph, const PassContext &) { return useWinograd(graph, Target()); }});
  add("layout", "Choose each value's order in memory, and split long reductions", LastPass::Layout);
  add("fuse", "Choose layouts, then group the nodes into kernels", LastPass::Fuse);
  add("plan-memory", "Fuse, then schedule the kernels and give each result its place", LastPass::PlanMemory);
}

} // namespace gradus
