#pragma once

#include "train/Trainer.h"

#include "llvm/Support/raw_ostream.h"

namespace gradus {

/// Shows a run to a person: a line for each report and, on a terminal, a progress bar below them. A reader that goes
/// away does not end the run.
class Console final : public TrainObserver {
public:
  explicit Console(int descriptor);
  ~Console() override;

  void notice(StringRef text) override;
  void progress(const Progress &now) override;
  void report(const Report &report) override;
  void profile(ArrayRef<ProgramProfile> programs) override;
  void summarise(const Outcome &outcome);

private:
  void clearBar();
  void printLine(StringRef line);

  int descriptor;
  llvm::raw_fd_ostream out;
  bool isTerminal;
  /// What is on the terminal's last line.
  std::string bar;
  Clock::time_point lastLineAt = Clock::now();
};

} // namespace gradus
