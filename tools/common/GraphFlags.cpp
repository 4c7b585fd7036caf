#include "tools/common/GraphFlags.h"

#include "ir/Parser.h"
#include "tools/common/Tool.h"
#include "upgraders/Upgrade.h"

namespace gradus {
namespace {

namespace cl = llvm::cl;

cl::opt<int64_t> opVersion("op-version", cl::value_desc("N"), cl::cat(toolOptions()),
                           cl::desc("The operator version of a graph with no 'version' line (default: 10)"));
cl::list<std::string> upgraderFiles("upgraders", cl::value_desc("FILE"), cl::cat(toolOptions()),
                                    cl::desc("A file of your own upgraders for old operators; may repeat"));

} // namespace

std::optional<int64_t> opVersionFromFlags() {
  return opVersion.getNumOccurrences() ? std::optional(opVersion.getValue()) : std::nullopt;
}

Expected<UpgraderRegistry> upgradersFromFlags() {
  UpgraderRegistry registry = UpgraderRegistry::builtin();
  for (const std::string &path : upgraderFiles) {
    Expected<Source> source = loadSource(path);
    if (!source)
      return source.takeError();
    if (Error failure = registry.add(std::move(*source)))
      return failure;
  }
  return registry;
}

std::vector<FileRole> upgraderFilesFromFlags() {
  std::vector<FileRole> files;
  for (const std::string &path : upgraderFiles)
    files.push_back({"--upgraders", path});
  return files;
}

Expected<std::unique_ptr<Graph>> loadCurrentGraph(StringRef path) {
  Expected<std::unique_ptr<Graph>> graph = loadGraph(path, opVersionFromFlags());
  if (!graph || ((*graph)->version == CurrentVersion && upgraderFiles.empty()))
    return graph;
  Expected<UpgraderRegistry> registry = upgradersFromFlags();
  if (!registry)
    return registry.takeError();
  if (Error failure = upgrade(**graph, *registry))
    return failure;
  return graph;
}

} // namespace gradus
