#include "train/OutputPaths.h"

#include "train/Checkpoint.h"
#include "train/files/AtomicFile.h"

namespace gradus {
namespace {

/// `--save` leaves that out.
bool holdsStepState(const std::string &path) {
  return llvm::any_of(llvm::make_first_range(throwIf(readTensorFile(path, "", Misaligned::Keep)).tensors), isStepState);
}

bool mayReplace(const FileRole &output, const FileRole &input) {
  bool isModel = input.option == "--params" || input.option == "--buffers";
  // An earlier run's checkpoint is set aside before this run writes one.
  return (output.option == "--save" && isModel &&
          !(isSameFile(output.path, input.path) && holdsStepState(input.path))) ||
         (output.option == "--checkpoint" && (isModel || input.option == "--fork"));
}

} // namespace

std::vector<FileRole> inputsOf(const TrainOptions &options) {
  std::vector<FileRole> inputs;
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
      inputs.push_back(graphRole(graph->sources.front()->name));
  return inputs;
}

std::vector<FileRole> outputsOf(const TrainOptions &options) {
  std::vector<FileRole> outputs = {{"--save", options.savePath},
                                   {"--log", options.logPath},
                                   {"--emit-step", options.stepPath},
                                   {"--plot", options.plotPath},
                                   {"--profile", options.tracePath}};
  std::erase_if(outputs, [](const FileRole &output) { return output.path.empty(); });
  if (!options.checkpointDirectory.empty())
    outputs.push_back({"--checkpoint", CheckpointDirectory::lastIn(options.checkpointDirectory)});
  return outputs;
}

void checkOutputPaths(const TrainOptions &options) {
  std::vector<FileRole> others = inputsOf(options);
  for (const FileRole &output : outputsOf(options)) {
    throwIf(checkWritable(output.path));
    for (const FileRole &other : others)
      if (!mayReplace(output, other))
        refuseOverwriting(output, other);
    others.push_back(output);
  }
}

bool writesToStandardOutput(const TrainOptions &options) {
  return llvm::any_of(outputsOf(options), [](const FileRole &output) { return isStandardOutput(output.path); });
}

} // namespace gradus
