#pragma once

#include "ir/Support.h"

#include "llvm/Support/JSON.h"

namespace gradus {

/// `llvm::json::parse`, but nesting that would overflow its stack is an error. Throws if the memory is not there.
Expected<llvm::json::Value> parseJson(StringRef text);

/// `text` with what is not UTF-8 replaced, as JSON strings must be.
std::string toUtf8(StringRef text);

} // namespace gradus
