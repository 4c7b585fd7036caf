#include "test/fuzz/Fuzzing.h"

#include "llvm/ADT/StringExtras.h"

#include <fstream>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t maxSize);

namespace gradus::fuzzing {

void capMemory() {
  constexpr rlim_t Allowance = 256 << 20;
  rlim_t size = 0, resident = 0, mapped = 0;
  std::ifstream("/proc/self/statm") >> size >> resident >> mapped;
  rlimit cap{(resident - mapped) * getpagesize() + Allowance, RLIM_INFINITY};
  require(setrlimit(RLIMIT_RSS, &cap) == 0, "memory can be capped");
}

bool succeeds(function_ref<void()> work) {
  Error failure = guarded(work);
  if (!failure)
    return true;
  std::string message = llvm::toString(std::move(failure));
  require(StringRef(message).contains("error: "), "a refusal gives its cause: " + message);
  return false;
}

void require(bool holds, const llvm::Twine &claim) {
  if (!holds)
    llvm::report_fatal_error("this does not hold: " + claim);
}

MemoryFile::MemoryFile(StringRef bytes) : descriptor(memfd_create("input", 0)) {
  require(write(descriptor, bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size()), "the input is written");
}

MemoryFile::~MemoryFile() { close(descriptor); }

int64_t Mutation::integer() {
  constexpr int Exponents[] = {7, 8, 15, 16, 24, 30, 31, 32, 33, 47, 48, 53, 62, 63, 63, 63};
  if (below(3))
    return static_cast<int64_t>(below(3) ? below(5) : below(20)) - (below(4) ? 0 : 3);
  uint64_t edge = (uint64_t{1} << oneOf(Exponents)) + below(3) - 1;
  return static_cast<int64_t>(below(4) ? edge : -edge);
}

void Mutation::changeBytes(std::string &target) {
  constexpr size_t MostAdded = 64;
  size_t size = target.size();
  target.resize(size + MostAdded);
  target.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t *>(target.data()), size, target.size()));
}

void Mutation::changeNumber(std::string &target) {
  std::vector<size_t> starts;
  for (size_t at = 1; at < target.size(); ++at)
    if ((llvm::isDigit(target[at]) || target[at] == '-') && StringRef("=([{,: ").contains(target[at - 1]))
      starts.push_back(at);
  if (starts.empty())
    return;
  size_t start = oneOf(starts);
  target.replace(start, target.find_first_not_of("-0123456789", start) - start, std::to_string(integer()));
}

size_t Mutation::finish(size_t maxSize) const { return text.copy(reinterpret_cast<char *>(data), maxSize); }

} // namespace gradus::fuzzing
