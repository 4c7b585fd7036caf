#pragma once

#include "ir/Diagnostic.h"

#include <random>

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" {
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t maxSize, unsigned seed);
}
// NOLINTEND(readability-identifier-naming)

namespace gradus::fuzzing {

/// Leaves the next input a little more memory than the process has now. Gradus keeps to that by itself, so an
/// allocation that it does not check runs into libFuzzer's limit.
void capMemory();

/// Gives whether `work` succeeded. If not, it must have said why.
bool succeeds(function_ref<void()> work);

/// Ends the process with a finding unless `holds`.
void require(bool holds, const llvm::Twine &claim);

/// A file in memory that has a path.
class MemoryFile {
public:
  explicit MemoryFile(StringRef bytes = "");
  ~MemoryFile();
  MemoryFile(const MemoryFile &) = delete;
  MemoryFile &operator=(const MemoryFile &) = delete;

  std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor); }

private:
  int descriptor;
};

/// One input on its way through a custom mutator.
class Mutation {
public:
  Mutation(uint8_t *data, size_t size, unsigned seed) : text(data, data + size), data(data), random(seed) {}

  std::string text;

  size_t below(size_t count) { return random() % count; }
  template <class Range> auto oneOf(const Range &choices) {
    return *std::next(std::begin(choices), below(std::size(choices)));
  }
  /// Mostly a small number, else one at the edge of a type or a limit.
  int64_t integer();

  /// libFuzzer's own mutations.
  void changeBytes(std::string &target);
  /// Puts `integer` in the place of a run of digits.
  void changeNumber(std::string &target);
  /// Stores `text` as the new input, and gives its size.
  size_t finish(size_t maxSize) const;

private:
  uint8_t *data;
  std::minstd_rand random;
};

} // namespace gradus::fuzzing
