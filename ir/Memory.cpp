#include "ir/Memory.h"

#include "ir/Diagnostic.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

#include <sys/resource.h>

namespace gradus {
namespace {

/// Leaves room for sums.
constexpr int64_t Unlimited = int64_t{1} << 61;
constexpr int64_t Kibibyte = 1024;
/// Kept free for the small allocations that nobody claims.
constexpr int64_t Reserve = 16 << 20;
/// A thread takes at most one part in this many of what is left before it asks the system again.
constexpr int64_t Shares = 32;

/// A small text of the kernel's; empty if there is none.
class SystemFile {
public:
  explicit SystemFile(const llvm::Twine &path) {
    if (auto buffer = llvm::MemoryBuffer::getFileAsStream(path))
      text = (*buffer)->getBuffer();
  }

  auto lines() const { return llvm::split(text, '\n'); }
  /// The number that follows `key` at the start of a line, in bytes.
  int64_t bytes(StringRef key, int64_t otherwise) const {
    for (StringRef line : lines()) {
      if (!line.consume_front(key))
        continue;
      line = line.ltrim();
      if (uint64_t number = 0; !line.consumeInteger(10, number))
        return std::min<uint64_t>(line == " kB" ? number * Kibibyte : number, Unlimited);
    }
    return otherwise;
  }

private:
  std::string text;
};

/// The file cache counts against a group's limit too, but gives way.
int64_t leftInGroup(const llvm::Twine &folder, bool isVersion2, int64_t freeSwap) {
  auto limit = [&](StringRef name) { return SystemFile(folder + "/memory." + name).bytes("", Unlimited); };
  int64_t memory = limit(isVersion2 ? "max" : "limit_in_bytes");
  if (memory == Unlimited)
    return Unlimited;
  int64_t withSwap =
      std::min(memory + freeSwap, isVersion2 ? memory + limit("swap.max") : limit("memsw.limit_in_bytes"));
  SystemFile use(folder + "/memory.stat");
  return withSwap - use.bytes(isVersion2 ? "anon " : "total_rss ", 0) -
         use.bytes(isVersion2 ? "shmem " : "total_shmem ", 0);
}

int64_t leftInGroups(StringRef root, int64_t freeSwap) {
  int64_t left = Unlimited;
  SystemFile groups(root + "/proc/self/cgroup");
  for (StringRef line : groups.lines()) {
    // `0::PATH` in version 2, and `N:memory:PATH` in version 1.
    auto [controller, path] = line.split(':').second.split(':');
    if (!controller.empty() && controller != "memory")
      continue;
    for (; !path.empty(); path = llvm::sys::path::parent_path(path))
      left = std::min(left, leftInGroup(root + "/sys/fs/cgroup/" + controller + path, controller.empty(), freeSwap));
  }
  return left;
}

int64_t leftUnderLimits(StringRef root) {
  SystemFile status(root + "/proc/self/status");
  int64_t left = Unlimited;
  // Linux itself does not enforce the last, which is `ulimit -m`.
  for (auto [resource, use] : {std::pair{RLIMIT_AS, "VmSize:"}, {RLIMIT_DATA, "VmData:"}, {RLIMIT_RSS, "RssAnon:"}})
    if (rlimit limit{}; getrlimit(resource, &limit) == 0 && limit.rlim_cur < Unlimited)
      left = std::min<int64_t>(left, static_cast<int64_t>(limit.rlim_cur) - status.bytes(use, 0));
  return left;
}

std::string spellBytes(int64_t bytes) {
  constexpr StringRef Units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = bytes;
  size_t unit = 0;
  for (; amount >= Kibibyte; ++unit)
    amount /= Kibibyte;
  return gradus::format(unit ? "{0:F1} {1}" : "{0:F0} {1}", amount, Units[unit]);
}

} // namespace

int64_t availableMemory(StringRef root) {
  SystemFile machine(root + "/proc/meminfo");
  int64_t freeSwap = machine.bytes("SwapFree:", 0);
  return std::min(
      {machine.bytes("MemAvailable:", Unlimited) + freeSwap, leftInGroups(root, freeSwap), leftUnderLimits(root)});
}

bool claimMemory(int64_t bytes) {
  // Asking takes about a tenth of a millisecond.
  thread_local int64_t untilAsking = Reserve / 4;
  if (bytes <= untilAsking) {
    untilAsking -= bytes;
    return false;
  }
  int64_t available = std::max<int64_t>(availableMemory() - Reserve, 0);
  if (bytes > available)
    throw Diagnostic({}, gradus::format("out of memory: {0} more are needed, and {1} are left", spellBytes(bytes),
                                        spellBytes(available)));
  untilAsking = (available - bytes) / Shares;
  return bytes > untilAsking;
}

void touchMemory(std::byte *begin, int64_t bytes) {
  constexpr int64_t SmallestPage = 4096;
  for (int64_t offset = 0; offset < bytes; offset += SmallestPage)
    begin[offset] = std::byte{0};
}

} // namespace gradus
