#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace gradus {

using llvm::ArrayRef;
using llvm::Error;
using llvm::Expected;
using llvm::function_ref;
using llvm::raw_ostream;
using llvm::SmallVector;
using llvm::StringRef;

/// Sizes, strides or axes.
using Ints = SmallVector<int64_t, 6>;

} // namespace gradus
