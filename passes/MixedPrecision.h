#pragma once

#include "passes/Specialize.h"

namespace gradus {

struct MixedPrecisionOptions {
  enum class Level : uint8_t {
    O0,  ///< Casts nothing.
    O1,  ///< By each operator's `Autocast`.
    O2,  ///< Lowers all but norms and losses.
    O3,  ///< Lowers norms too.
    Auto ///< The fastest safe level for the device.
  };

  /// `Float` casts nothing.
  DType precision = DType::Float;
  Level level = Level::O1;
  /// A node whose name or scope contains one of these stays in fp32.
  std::vector<std::string> keepFp32 = {"_loss_fn"};
  /// For `Auto`: whether the device computes products faster in `precision` than in fp32.
  bool isPrecisionNative = false;
};

/// `specialize`, casting the operands of the user's operators on the way as `torch.autocast` does. The two are one walk
/// because a cast changes the types that the rest of the graph is specialized to. The inputs keep their types.
Error mixedPrecision(Graph &graph, const Bindings &bindings, const MixedPrecisionOptions &options,
                     SpecializeOptions specializeOptions = {});

} // namespace gradus
