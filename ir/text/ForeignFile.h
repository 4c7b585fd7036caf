#pragma once

#include "ir/Support.h"

namespace gradus {

enum class Wanted : uint8_t { Graph, Tensors };

/// If `bytes` begin a kind of file that people mistake for the one wanted: what it is, and what to do instead.
std::optional<std::string> describeForeignFile(StringRef bytes, Wanted wanted);

/// A 64-bit length, then JSON. That length can look like any magic number, so this is asked first.
bool looksLikeSafetensors(StringRef bytes);

} // namespace gradus
