#pragma once

#include "test/random/Trial.h"

namespace gradus::test {

/// Calls `judge` for 0, 1, ... up to `count` in a process of its own, so that a crash or a hang is one more verdict.
/// There are no verdicts after that one.
std::vector<Verdict> judgeApart(size_t count, function_ref<Verdict(size_t)> judge);

} // namespace gradus::test
