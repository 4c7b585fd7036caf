#pragma once

#include "passes/Specialize.h"
#include "train/files/Overwriting.h"
#include "train/files/TensorFile.h"
#include "train/options/Flags.h"

namespace gradus {

inline constexpr Flag SetFlag{"set", "NAME=VALUE", "The value of an input or attribute that is no tensor"};
inline constexpr Flag InputsFlag{"inputs", "FILE", "A file of tensors for the graph's inputs; may repeat"};

struct GivenInputs {
  llvm::StringMap<Tensor> tensors;
  /// Their types and aliases, the values of the 0-d ones, and the settings.
  Bindings bindings;
};

/// Reads the two options, and then takes `more`. Of two tensors with one name, the later wins.
GivenInputs readInputs(const Flags &flags, const std::map<std::string, Tensor> &more = {});

std::vector<FileRole> inputFiles(const Flags &flags);

} // namespace gradus
