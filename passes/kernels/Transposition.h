#pragma once

#include "passes/kernels/Stage.h"
#include "passes/kernels/Target.h"

namespace gradus {

/// A map whose stores run along one variable, and some of its loads along another, goes through register transposes.
bool tryTranspose(Stage &stage, const Target &target);

} // namespace gradus
