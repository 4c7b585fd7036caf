#include "tools/opt/SplitInput.h"

#include "ir/text/Scanner.h"

namespace gradus {

/// Each part begins with a blank line for every line before it, so their number bounds the work.
static constexpr size_t MaxParts = 1000;

Error forEachPart(const Source &whole, function_ref<void(Source)> visit) {
  SmallVector<StringRef> parts;
  const char *start = whole.text.data();
  for (StringRef line : llvm::split(whole.text, '\n'))
    if (line.trim() == SplitMarker) {
      parts.emplace_back(start, line.begin() - start);
      start = line.end();
    }
  parts.emplace_back(start, whole.text.data() + whole.text.size() - start);
  if (parts.size() > MaxParts)
    return error("{0} has {1} parts, and the limit is {2}", whole.name, parts.size(), MaxParts);

  size_t linesBefore = 0;
  for (StringRef text : parts) {
    Source part{whole.name, std::string(linesBefore, '\n') + text.str()};
    linesBefore += text.count('\n');
    if (parts.size() == 1 || !Scanner(part).atEnd() || text.contains("expected-"))
      visit(std::move(part));
  }
  return Error::success();
}

} // namespace gradus
