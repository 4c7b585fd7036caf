#pragma once

#include "passes/Specialize.h"
#include "train/files/Overwriting.h"

namespace gradus {

/// The values of `--set`, by name. A tool that calls this has that option.
Expected<llvm::StringMap<std::string>> settingsFromFlags();

struct FlagInputs {
  /// Everything in the files.
  llvm::StringMap<Tensor> tensors;
  /// Their types and aliases, the values of the 0-d ones, and the settings.
  Bindings bindings;
};

/// Reads `--inputs` and `--set`. A tool that calls this has those options. Of two files with one name, the later wins.
Expected<FlagInputs> inputsFromFlags();

/// The files of `--inputs`.
std::vector<FileRole> inputFilesFromFlags();

} // namespace gradus
