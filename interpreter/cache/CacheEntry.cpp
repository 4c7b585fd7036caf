#include "interpreter/cache/CacheEntry.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/CachePruning.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// An entry is the hash of its own name and the rest, a newline, then the archive.

namespace gradus {

static constexpr uint64_t MaxBytes = 256 << 20, MaxEntries = 12288;

static std::string hashOf(StringRef text) {
  return llvm::toHex(llvm::BLAKE3::hash<20>(llvm::arrayRefFromStringRef(text)), true);
}

/// Null unless this user alone can have written the file, since an entry holds code that will be run.
static std::unique_ptr<llvm::MemoryBuffer> readOwnFile(const std::string &path) {
  int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (descriptor < 0)
    return nullptr;
  auto closing = llvm::make_scope_exit([&] { close(descriptor); });
  struct stat status{};
  if (fstat(descriptor, &status) || !S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
      status.st_mode & (S_IWGRP | S_IWOTH))
    return nullptr;
  auto file = llvm::MemoryBuffer::getOpenFile(descriptor, path, status.st_size, false, /*IsVolatile=*/true);
  return file ? std::move(*file) : nullptr;
}

static void prune(const std::string &folder) {
  // LLVM overwrites this file, and would follow a link that another user has put there.
  if (struct stat stamp{}; !lstat((folder + "/llvmcache.timestamp").c_str(), &stamp) && !S_ISREG(stamp.st_mode))
    return;
  llvm::pruneCache(folder, {.Interval = std::chrono::minutes(1),
                            .Expiration = std::chrono::seconds(0),
                            .MaxSizePercentageOfAvailableSpace = 0,
                            .MaxSizeBytes = MaxBytes,
                            .MaxSizeFiles = MaxEntries});
}

CacheEntry::CacheEntry(StringRef description, Archive::SourceList sources) : sources(sources) {
  llvm::SmallString<128> place(llvm::sys::Process::GetEnv("GRADUS_CACHE_DIR").value_or(""));
  if (place.empty() && llvm::sys::path::cache_directory(place))
    llvm::sys::path::append(place, "gradus");
  folder = place.str();
  // LLVM prunes only files with this prefix, which keeps it off anything else in a folder that the user names.
  llvm::sys::path::append(place, gradus::format("llvmcache-{0}-{1}", geteuid(), hashOf(description)));
  path = place.str();
}

std::string CacheEntry::checksumOf(StringRef body) const {
  return hashOf(llvm::sys::path::filename(path).str() + hashOf(body));
}

bool CacheEntry::readWith(function_ref<void(Archive &)> reader) const {
  std::unique_ptr<llvm::MemoryBuffer> file = folder.empty() ? nullptr : readOwnFile(path);
  if (!file)
    return false;
  auto [checksum, body] = file->getBuffer().split('\n');
  if (checksum != checksumOf(body))
    return false;
  Archive archive(body, sources);
  reader(archive);
  return true;
}

void CacheEntry::writeWith(function_ref<void(Archive &)> writer) const {
  std::string body;
  llvm::raw_string_ostream stream(body);
  Archive archive(stream, sources);
  writer(archive);
  // No entry may push out most of the others.
  if (!archive.isComplete || body.size() > MaxBytes / 2)
    return;
  if (folder.empty() || llvm::sys::fs::create_directories(folder, true, llvm::sys::fs::owner_all))
    return;
  // A rename puts the entry in place whole, whatever other processes do. `llvm::writeToOutput` would do the same, but
  // installs signal handlers.
  int descriptor = 0;
  llvm::SmallString<128> temporary;
  if (llvm::sys::fs::createUniqueFile(path + "-%%%%%%%%", descriptor, temporary, llvm::sys::fs::OF_None,
                                      S_IRUSR | S_IWUSR))
    return;
  llvm::raw_fd_ostream out(descriptor, true);
  out << checksumOf(body) << '\n' << body;
  out.close();
  if (out.has_error() || llvm::sys::fs::rename(temporary, path))
    std::ignore = llvm::sys::fs::remove(temporary);
  out.clear_error();
  prune(folder);
}

} // namespace gradus
