#pragma once

#include "interpreter/cuda/Plan.h"

namespace gradus::cuda {

/// If the stage is a product of floating matrices that cuBLASLt supports and that is worth a call, adds that call to
/// the plan. Before it comes a grid for each operand that is no strided matrix in memory, and after it one for any
/// epilogue but a bias and a rounding.
bool addProduct(Plan &plan, const Node &kernel, const Grid &grid, ProductTest isSupported);

} // namespace gradus::cuda
