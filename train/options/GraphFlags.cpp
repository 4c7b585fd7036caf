#include "train/options/GraphFlags.h"

#include "ir/Parser.h"
#include "upgraders/Upgrade.h"

namespace gradus {

UpgraderRegistry readUpgraders(const Flags &flags) {
  UpgraderRegistry registry = UpgraderRegistry::builtin();
  for (const std::string &path : flags.list(UpgradersFlag))
    throwIf(registry.add(throwIf(loadSource(path))));
  return registry;
}

std::vector<FileRole> upgraderFiles(const Flags &flags) {
  std::vector<FileRole> files;
  for (const std::string &path : flags.list(UpgradersFlag))
    files.push_back({"--upgraders", path});
  return files;
}

std::shared_ptr<const Graph> upgraded(std::shared_ptr<const Graph> graph, const Flags &flags) {
  if (graph->version == CurrentVersion && !flags.has(UpgradersFlag))
    return graph;
  std::unique_ptr<Graph> copy = graph->clone();
  throwIf(upgrade(*copy, readUpgraders(flags)));
  return copy;
}

std::shared_ptr<const Graph> readGraphFile(const Flags &flags, const Flag &flag, std::optional<int64_t> opVersion) {
  return flags.has(flag) ? upgraded(throwIf(loadGraph(flags.path(flag), opVersion)), flags) : nullptr;
}

} // namespace gradus
