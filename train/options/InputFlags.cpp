#include "train/options/InputFlags.h"

namespace gradus {

GivenInputs readInputs(const Flags &flags, const std::map<std::string, Tensor> &more) {
  GivenInputs inputs{.bindings = {.settings = flags.pairs(SetFlag)}};
  Metadata metadata;
  for (const std::string &path : flags.list(InputsFlag)) {
    TensorFile file = throwIf(readTensorFile(path));
    for (const auto &[name, tensor] : file.tensors)
      inputs.tensors[name] = tensor;
    for (const auto &[key, value] : file.metadata)
      metadata[key] = value;
  }
  for (const auto &[name, tensor] : more)
    inputs.tensors[name] = tensor;
  for (const auto &[name, tensor] : inputs.tensors) {
    inputs.bindings.tensors[name] = Type::of(tensor);
    if (tensor.rank() == 0)
      inputs.bindings.values.set(name, tensor);
  }
  for (const auto &[key, value] : metadata)
    if (inputs.tensors.contains(value) && !inputs.tensors.contains(key))
      inputs.bindings.aliases[key] = value;
  return inputs;
}

std::vector<FileRole> inputFiles(const Flags &flags) {
  std::vector<FileRole> files;
  for (const std::string &path : flags.list(InputsFlag))
    files.push_back({"--inputs", splitNamedPath(path).second.str()});
  return files;
}

} // namespace gradus
