#pragma once

#include "train/RunState.h"
#include "train/Tally.h"

// `docs/checkpoints.md` describes the format. Every failure throws a `Diagnostic`.
namespace gradus {

inline constexpr int64_t CheckpointVersion = 1;

/// What a checkpoint holds besides tensors. It has no times or paths, so equal runs write equal bytes.
struct RunRecord {
  int64_t step = 0;
  /// What decides the run's numbers.
  OptionValues options;
  /// What may change on resuming, though the bits then may too.
  OptionValues circumstances;
  Tally tally;
  /// The lowest loss so far on each validation set.
  std::map<std::string, double> best;
};

struct Checkpoint {
  std::string path;
  Model model;
  RunRecord record;
};

/// `path` is a checkpoint, or a directory that has a last one.
Checkpoint readCheckpoint(StringRef path, FileAccess access = FileAccess::Map);

/// A hash of a graph's text, in which comments and spacing do not count.
std::string fingerprint(const Graph &graph);

/// One sentence for each option whose value is not the checkpoint's.
std::vector<std::string> differences(const OptionValues &checkpoint, const OptionValues &now);

/// The directory of one run's checkpoints, which no other run may use while this object lives.
class CheckpointDirectory {
public:
  /// Creates the directory if need be.
  explicit CheckpointDirectory(std::string path);
  ~CheckpointDirectory();
  CheckpointDirectory(const CheckpointDirectory &) = delete;
  CheckpointDirectory &operator=(const CheckpointDirectory &) = delete;

  static std::string lastIn(StringRef directory);
  static bool hasLast(StringRef directory);
  /// Moves an earlier run's checkpoints into a new directory within this one, and gives its path if there were any.
  std::optional<std::string> setAside() const;

  void writeLast(const RunState &state, const RunRecord &record) const;
  void writeBest(StringRef set, const RunState &state, const RunRecord &record) const;

private:
  void check(std::error_code code) const;

  std::string path;
  int descriptor = -1;
};

} // namespace gradus
