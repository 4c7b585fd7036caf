#pragma once

#include "ir/Tensor.h"

#include <map>

namespace gradus {

struct TensorFile {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> metadata;
};

/// Reads safetensors, `.npy`, `.npz` or IDX, told apart by content. Elements stay in the mapped file where they can, and
/// must not be written. The one tensor of a `.npy` or IDX file has the empty name. `NAME=PATH` gives it that name.
Expected<TensorFile> readTensorFile(StringRef path);

/// Writes a safetensors file, whole or not at all.
Error writeTensorFile(StringRef path, const TensorFile &file);

} // namespace gradus
