#pragma once

#include "train/report/Report.h"

#include "llvm/Support/raw_ostream.h"

namespace gradus {

/// A file of reports, one JSON object a line. Every failure throws a `Diagnostic`.
class LogFile {
public:
  /// Keeps the lines that a run never stopped would have written by `stepsDone`, shows each to `kept`, and drops the
  /// rest: they are from steps that will run again.
  LogFile(std::string path, int64_t stepsDone, function_ref<void(const Report &)> kept);
  ~LogFile();
  LogFile(const LogFile &) = delete;
  LogFile &operator=(const LogFile &) = delete;

  void append(const Report &report);
  /// Puts the lines on the disk, so that they last as long as a checkpoint written next.
  void sync() const;

private:
  void check(std::error_code code) const;

  std::string path;
  int descriptor = -1;
};

} // namespace gradus
