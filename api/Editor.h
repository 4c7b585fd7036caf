#pragma once

#include "api/Boundary.h"

namespace gradus {

/// Runs a user's pass and verifies what it leaves. After a failure the graph is fit only to be destroyed.
void runUserPass(Graph &graph, StringRef name, const std::function<void(api::Editor &)> &pass);

} // namespace gradus
