#pragma once

#include "llvm/ADT/StringRef.h"

// The titles of the families that passes treat as a whole.

namespace gradus::family {

inline constexpr llvm::StringLiteral Activations = "Activations";
inline constexpr llvm::StringLiteral Arithmetic = "Arithmetic";
inline constexpr llvm::StringLiteral Logic = "Comparisons and logic";
inline constexpr llvm::StringLiteral Math = "Mathematical functions";
inline constexpr llvm::StringLiteral Normalization = "Normalization";
inline constexpr llvm::StringLiteral Selection = "Clamping and selection";

} // namespace gradus::family
