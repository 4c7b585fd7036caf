#include "train/pipeline/Pipeline.h"

#include "train/options/GraphFlags.h"
#include "train/options/InputFlags.h"
#include "train/options/PrecisionFlags.h"
#include "train/options/StepFlags.h"
#include "upgraders/Upgrade.h"

namespace gradus {

FlagList pipelineFlags() {
  return join(
      {{InputsFlag, SetFlag, UpgradersFlag, GradFlag, ScheduleLengthFlag, PlanThreadsFlag, RanksFlag, BatchFlag},
       stepFlags(),
       precisionFlags()});
}

PassTable builtinPasses() {
  PassTable table = {
      {"upgrade", "Replace old operators by what they meant", PassEntry::Needs::CurrentVersion, nullptr}};
  addFrontPasses(table);
  addGradientPasses(table);
  addStepPasses(table);
  addKernelPasses(table);
  return table;
}

Pipeline::Pipeline(const api::Options &options)
    : flags(options, pipelineFlags(), "a pipeline"), bindings(readInputs(flags).bindings),
      upgraders(readUpgraders(flags)) {
  bindings.useDeclaredTypes = true;
}

const PassEntry *Pipeline::find(StringRef name) const {
  auto found = std::ranges::find(passes, name.str(), &PassEntry::name);
  return found == passes.end() ? nullptr : &*found;
}

void Pipeline::run(Graph &graph, ArrayRef<std::string> names, PassRunner &runner) const {
  bool isSpecialized = false;
  for (const std::string &name : names) {
    const PassEntry *entry = find(name);
    if (!entry)
      throwIf(error("there is no pass named '{0}'", name));
    if (entry->needs != PassEntry::Needs::Nothing && graph.version != CurrentVersion)
      throwIf(runner.run(graph, "upgrade", [&](Graph &target) { return upgrade(target, upgraders); }));
    if (entry->needs == PassEntry::Needs::Specialized && !isSpecialized)
      throwIf(runner.run(graph, "specialize", [&](Graph &target) { return specialize(target, bindings); }));
    if (entry->run) {
      throwIf(runner.run(graph, name, [&](Graph &target) { return entry->run(target, {flags, bindings}); }));
      isSpecialized = entry->leavesSpecialized;
    }
  }
}

} // namespace gradus
