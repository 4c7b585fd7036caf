#pragma once

#include "passes/Specialize.h"

namespace gradus {

/// The 0-d tensors of `model` that an input or attribute of `graph` may take as an `int`, `float` or `bool`. A program
/// has their values compiled in.
std::vector<std::string> readAsNumbers(const Graph &graph, const Bindings &model);

} // namespace gradus
