#include "tools/common/InputFlags.h"

#include "tools/common/Flag.h"
#include "train/files/TensorFile.h"

namespace gradus {
namespace {

RepeatedFlag inputFlags("inputs", "FILE", "A file of tensors for the graph's inputs; may repeat");

} // namespace

std::vector<FileRole> inputFilesFromFlags() {
  std::vector<FileRole> files;
  for (const std::string &path : inputFlags)
    files.push_back({"--inputs", splitNamedPath(path).second.str()});
  return files;
}

Expected<FlagInputs> inputsFromFlags() {
  FlagInputs inputs;
  if (Error failure = settingsFromFlags().moveInto(inputs.bindings.settings))
    return failure;
  std::map<std::string, std::string> metadata;
  for (const std::string &path : inputFlags) {
    Expected<TensorFile> file = readTensorFile(path);
    if (!file)
      return file.takeError();
    for (const auto &[name, tensor] : file->tensors)
      inputs.tensors[name] = tensor;
    for (const auto &[key, value] : file->metadata)
      metadata[key] = value;
  }
  for (const auto &[name, tensor] : inputs.tensors) {
    inputs.bindings.tensors[name] = Type::tensor(tensor.dtype(), tensor.sizes());
    if (tensor.rank() == 0)
      inputs.bindings.values[name] = tensor;
  }
  for (const auto &[key, value] : metadata)
    if (inputs.tensors.contains(value) && !inputs.tensors.contains(key))
      inputs.bindings.aliases[key] = value;
  return inputs;
}

} // namespace gradus
