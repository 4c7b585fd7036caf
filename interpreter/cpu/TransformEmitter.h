#pragma once

#include "interpreter/codegen/Scope.h"

namespace gradus {

/// The work of a stage that has a `transform`, for one row and one vector of columns.
void emitTransform(Scope &scope);

} // namespace gradus
