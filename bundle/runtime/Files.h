#pragma once

#include "bundle/runtime/State.h"

// As the functions of `State`, these set its message when they give false.

namespace gradus::runtime {

/// Replaces the tensors that a safetensors file has, all or none.
bool load(State &state, const char *path);
/// Replaces the file whole, or leaves it as it was. Refuses to write what training has made non-finite.
bool save(State &state, const FileForm &form, const char *path);

} // namespace gradus::runtime
