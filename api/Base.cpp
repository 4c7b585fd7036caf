#include "api/Boundary.h"
#include "train/files/TensorFile.h"
#include "train/options/RunFlags.h"
#include "train/options/SessionFlags.h"
#include "train/options/TrainFlags.h"
#include "train/pipeline/Pipeline.h"

namespace gradus::api {

const char *version() { return GRADUS_VERSION; }

std::vector<Tensor> readTensors(const std::string &path) {
  return enter([&] {
    std::vector<Tensor> tensors;
    for (TensorFile file = throwIf(readTensorFile(path, FileAccess::Read)); auto &[name, tensor] : file.tensors)
      tensors.push_back(handOver(name, std::move(tensor)));
    return tensors;
  });
}

void writeTensors(const std::string &path, std::span<const TensorView> tensors, const Metadata &metadata) {
  enter([&] { throwIf(writeTensorFile(path, {borrowAll(tensors), metadata})); });
}

std::vector<OptionInfo> optionsOf(Task task) {
  switch (task) {
  case Task::Session: return sessionFlags();
  case Task::Pipeline: return pipelineFlags();
  case Task::Run: return runFlags();
  case Task::Train: return trainFlags();
  }
  return {};
}

} // namespace gradus::api
