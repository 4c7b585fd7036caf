#include "train/OutputPaths.h"

#include "train/Checkpoint.h"
#include "train/files/AtomicFile.h"

#include <filesystem>

namespace gradus {
namespace {

namespace fs = std::filesystem;

struct Role {
  StringRef option;
  std::string path;
};

std::vector<Role> outputsOf(const TrainOptions &options) {
  std::vector<Role> outputs = {{"--save", options.savePath},
                               {"--log", options.logPath},
                               {"--emit-step", options.stepPath},
                               {"--plot", options.plotPath},
                               {"--profile", options.tracePath}};
  std::erase_if(outputs, [](const Role &output) { return output.path.empty(); });
  if (!options.checkpointDirectory.empty())
    outputs.push_back({"--checkpoint", CheckpointDirectory::lastIn(options.checkpointDirectory)});
  return outputs;
}

std::vector<Role> inputsOf(const TrainOptions &options) {
  std::vector<Role> inputs;
  auto add = [&](StringRef option, ArrayRef<std::string> files) {
    for (const std::string &file : files)
      for (std::string &path : expandGlob(splitNamedPath(file).second))
        inputs.push_back({option, std::move(path)});
  };
  add("--params", options.parameterFiles);
  add("--buffers", options.bufferFiles);
  add("--fork", options.forkFrom);
  add("--data", options.dataFiles);
  for (const auto &[name, files] : options.validationFiles)
    add("--valid", files);
  for (const Graph *graph : {options.graph.get(), options.initGraph.get(), options.validationGraph.get()})
    if (graph && !graph->sources.empty())
      inputs.push_back({"a graph", graph->sources.front()->name});
  return inputs;
}

bool isSameFile(const std::string &a, const std::string &b) {
  if (isStandardOutput(a) || isStandardOutput(b))
    return isStandardOutput(a) && isStandardOutput(b);
  std::error_code ignored;
  if (fs::exists(a, ignored))
    return fs::is_regular_file(a, ignored) && fs::equivalent(a, b, ignored);
  auto resolve = [&](const std::string &path) { return fs::weakly_canonical(fs::absolute(path, ignored), ignored); };
  return resolve(a) == resolve(b);
}

bool mayReplace(const Role &output, const Role &input) {
  bool isModel = input.option == "--params" || input.option == "--buffers";
  // An earlier run's checkpoint is set aside before this run writes one.
  return (output.option == "--save" && isModel) ||
         (output.option == "--checkpoint" && (isModel || input.option == "--fork"));
}

} // namespace

void checkOutputPaths(const TrainOptions &options) {
  std::vector<Role> others = inputsOf(options);
  for (const Role &output : outputsOf(options)) {
    throwIf(checkWritable(output.path));
    for (const Role &other : others)
      if (!mayReplace(output, other) && isSameFile(output.path, other.path))
        throwIf(
            error("{0} would overwrite {1}, which is also the file of {2}", output.option, output.path, other.option));
    others.push_back(output);
  }
}

bool writesToStandardOutput(const TrainOptions &options) {
  return llvm::any_of(outputsOf(options), [](const Role &output) { return isStandardOutput(output.path); });
}

} // namespace gradus
