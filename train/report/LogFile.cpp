#include "train/report/LogFile.h"

#include "ir/Diagnostic.h"
#include "train/files/AtomicFile.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

#include <unistd.h>

namespace gradus {

namespace fs = llvm::sys::fs;

static uint64_t keptBytes(StringRef text, int64_t stepsDone, function_ref<void(const Report &)> kept) {
  size_t begin = 0;
  for (size_t end = 0; (end = text.find('\n', begin)) != StringRef::npos; begin = end + 1) {
    std::optional<Report> report = reportFromJson(text.slice(begin, end));
    if (!report || report->step > stepsDone || report->isExtra)
      break;
    kept(*report);
  }
  return begin;
}

LogFile::LogFile(std::string path, int64_t stepsDone, function_ref<void(const Report &)> kept) : path(std::move(path)) {
  if (isStandardOutput(this->path)) {
    descriptor = dup(STDOUT_FILENO);
    return;
  }
  if (fs::is_regular_file(this->path) && this->path != "/dev/stderr") {
    auto old = llvm::MemoryBuffer::getFile(this->path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
    check(old.getError());
    if (truncate(this->path.c_str(), keptBytes((*old)->getBuffer(), stepsDone, kept)) != 0)
      check(llvm::errnoAsErrorCode());
  }
  check(fs::openFileForWrite(this->path, descriptor, fs::CD_OpenAlways, fs::OF_Append));
}

LogFile::~LogFile() { close(descriptor); }

void LogFile::append(const Report &report) {
  std::string line = toJson(report) + '\n';
  llvm::raw_fd_ostream out(descriptor, /*shouldClose=*/false, /*unbuffered=*/true);
  out << line;
  std::error_code code = out.error();
  out.clear_error();
  check(code);
}

void LogFile::sync() const { fsync(descriptor); }

void LogFile::check(std::error_code code) const {
  if (code)
    throwIf(error("cannot write {0}: {1}", path, code.message()));
}

} // namespace gradus
