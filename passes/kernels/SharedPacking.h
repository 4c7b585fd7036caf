#pragma once

#include "passes/kernels/Plan.h"

namespace gradus {

/// The bytes of one panel of a product's second operand, packed.
int64_t packedPanelBytes(const Stage &product);

/// Where several products, or several threads and chunks of one, would each pack the same weight, puts one launch that
/// packs it for all of them at the front of the plan. Gives the values that stand for the packed copies.
SmallVector<const Value *> sharePacking(Plan &plan, Graph &graph);

} // namespace gradus
