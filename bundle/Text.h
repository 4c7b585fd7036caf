#pragma once

#include "bundle/runtime/Image.h"
#include "interpreter/cpu/TableWriter.h"

namespace gradus {

inline runtime::Text writeText(TableWriter &tables, StringRef text) {
  runtime::Text written = tables.add(text.str() + '\0', /*alignment=*/1);
  --written.size;
  return written;
}

} // namespace gradus
