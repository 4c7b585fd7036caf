#pragma once

#include "include/gradus/train.hpp"
#include "ir/Support.h"

namespace gradus {

using api::Report;
using api::Score;

/// One line of strict JSON, without its line break.
std::string toJson(const Report &report);
/// The step, the curves' values and `isExtra` of such a line.
std::optional<Report> reportFromJson(StringRef line);

} // namespace gradus
