#pragma once

#include "interpreter/cuda/Plan.h"

namespace gradus::cuda {

/// The kernels of some plans as one PTX module, for compute capability 8.0 and later. Equal kernels appear once.
struct Ptx {
  /// Empty if no step needs a kernel.
  std::string text;
  llvm::DenseMap<const Step *, std::string> names;
};

/// With `GRADUS_PTX_WITH_IR` set, the text ends with the LLVM IR that it came from, in comments that start with `//|`.
/// Throws a `Diagnostic`.
Ptx compileKernels(ArrayRef<const Plan *> plans);

} // namespace gradus::cuda
