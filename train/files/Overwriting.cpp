#include "train/files/Overwriting.h"

#include "ir/Diagnostic.h"
#include "train/files/AtomicFile.h"

#include <filesystem>

namespace gradus {

namespace fs = std::filesystem;

bool isSameFile(const std::string &output, const std::string &other) {
  if (isStandardOutput(output) || isStandardOutput(other))
    return isStandardOutput(output) && isStandardOutput(other);
  std::error_code ignored;
  if (fs::exists(output, ignored))
    return fs::is_regular_file(output, ignored) && fs::equivalent(output, other, ignored);
  auto resolve = [&](const std::string &path) { return fs::weakly_canonical(fs::absolute(path, ignored), ignored); };
  return resolve(output) == resolve(other);
}

void refuseOverwriting(const FileRole &output, ArrayRef<FileRole> others) {
  for (const FileRole &other : others)
    if (isSameFile(output.path, other.path))
      throwIf(
          error("{0} would overwrite {1}, which is also the file of {2}", output.option, output.path, other.option));
}

FileRole graphRole(StringRef path) { return {"a graph", path == "-" || path == "<stdin>" ? "/dev/stdin" : path.str()}; }

} // namespace gradus
