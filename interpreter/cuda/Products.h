#pragma once

#include "interpreter/cuda/Plan.h"

namespace gradus::cuda {

/// If the stage is a product of floating matrices that cuBLASLt supports and that is worth a call, adds that call to
/// the plan. Before it comes a grid for each operand that is no strided matrix in memory, and after it one for what
/// follows the bias, the rounding and the ReLU.
bool addProduct(Plan &plan, const Node &kernel, const Grid &grid, SupportTest isSupported);

} // namespace gradus::cuda
