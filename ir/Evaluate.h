#pragma once

#include "ir/Graph.h"

namespace gradus {

/// The definition of every primitive from `Neg` to `Contract`, as plain loops: the reference interpreter runs on it and
/// constants are folded with it. Sizes come from the operands and are checked; a misfit or a failed `gradus::check`
/// throws a `Diagnostic` at the node. An operand that `isExclusive` may be overwritten and returned.
Tensor evaluate(const Node &node, llvm::MutableArrayRef<Tensor> operands);

/// What a failed `gradus::check` throws or reports, given an offending element.
Diagnostic failedCheck(const Node &check, Scalar offender);
/// The same from the node's place and its `message`.
Diagnostic failedCheck(Location location, std::string message, Scalar offender);

} // namespace gradus
