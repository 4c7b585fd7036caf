#pragma once

#include "ir/Schema.h"

namespace gradus {

/// `aten::add(Tensor self, ...) -> Tensor` becomes `aten::add_(Tensor(a!) self, ...) -> Tensor(a!)`.
std::string inPlaceSchema(const Schema &schema);
/// Adds a written argument for each result. A factory loses its arguments from `dtype` on.
std::string outSchema(const Schema &schema);

} // namespace gradus
