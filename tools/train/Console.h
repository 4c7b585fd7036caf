#pragma once

#include "include/gradus/train.hpp"
#include "ir/Support.h"

#include "llvm/Support/raw_ostream.h"

#include <unistd.h>

namespace gradus {

/// Shows a run to a person: a line for each report and, on a terminal, a progress bar below them. A reader that goes
/// away does not end the run.
class Console final : public api::TrainObserver {
public:
  Console() { writeTo(STDOUT_FILENO); }
  ~Console() override;

  void takeStandardOutput() override { writeTo(STDERR_FILENO); }
  void notice(std::string_view text) override;
  void progress(const api::Progress &now) override;
  void report(const api::Report &report) override;
  void profile(std::string_view text) override;
  void summarise(const api::Outcome &outcome);

private:
  using Clock = std::chrono::steady_clock;

  void writeTo(int descriptor);
  void clearBar();
  void printLine(StringRef line);

  int descriptor = -1;
  std::optional<llvm::raw_fd_ostream> out;
  bool isTerminal = false;
  /// What is on the terminal's last line.
  std::string bar;
  Clock::time_point lastLineAt = Clock::now();
};

} // namespace gradus
