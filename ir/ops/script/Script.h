#pragma once

#include "ir/OpSet.h"

namespace gradus {

/// An entry that gives no tensor, and so passes no gradient. Without a body, `specialize` carries it out itself.
inline OpSet::Entry &script(OpSet &ops, ArrayRef<std::string> schemas, StringRef doc) {
  OpSet::Entry &entry = ops.composite(schemas.front()).doc(doc).differentiability(Differentiability::NotNeeded);
  for (const std::string &schema : schemas.drop_front())
    entry.overload(schema);
  return entry;
}

} // namespace gradus
