#include "interpreter/cpu/KernelCache.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/CachePruning.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

// An entry is the hash of its own name and the rest, a newline, then for each object its size, a newline and its bytes.

namespace gradus {

static std::string hashOf(StringRef text) {
  return llvm::toHex(llvm::BLAKE3::hash<20>(llvm::arrayRefFromStringRef(text)), true);
}

KernelCache::KernelCache(StringRef description) {
  llvm::SmallString<128> place(llvm::sys::Process::GetEnv("GRADUS_CACHE_DIR").value_or(""));
  if (place.empty() && llvm::sys::path::cache_directory(place))
    llvm::sys::path::append(place, "gradus");
  folder = place.str();
  // LLVM prunes only files with this prefix, which keeps it off anything else in a folder that the user names.
  llvm::sys::path::append(place, "llvmcache-" + hashOf(GRADUS_EMITTER_HASH + description.str()));
  path = place.str();
}

std::optional<std::vector<std::string>> KernelCache::read() const {
  auto file = llvm::MemoryBuffer::getFile(path, false, false, /*IsVolatile=*/true);
  if (folder.empty() || !file)
    return std::nullopt;
  auto [checksum, rest] = (*file)->getBuffer().split('\n');
  if (checksum != hashOf((llvm::sys::path::filename(path) + rest).str()))
    return std::nullopt;
  std::vector<std::string> objects;
  for (size_t size = 0; !rest.consumeInteger(10, size); rest = rest.substr(1 + size))
    objects.push_back(rest.substr(1, size).str());
  return objects;
}

void KernelCache::write(ArrayRef<std::string> objects) const {
  constexpr uint64_t MaxBytes = 256 << 20, MaxEntries = 4096;
  std::string body;
  for (const std::string &object : objects)
    body += llvm::utostr(object.size()) + '\n' + object;
  if (folder.empty() || llvm::sys::fs::create_directories(folder, true, llvm::sys::fs::owner_all))
    return;
  // A rename puts the entry in place whole, whatever other processes do. `llvm::writeToOutput` would do the same, but
  // installs signal handlers.
  int descriptor = 0;
  llvm::SmallString<128> temporary;
  if (llvm::sys::fs::createUniqueFile(path + "-%%%%%%%%", descriptor, temporary))
    return;
  llvm::raw_fd_ostream out(descriptor, true);
  out << hashOf(llvm::sys::path::filename(path).str() + body) << '\n' << body;
  out.close();
  if (out.has_error() || llvm::sys::fs::rename(temporary, path))
    std::ignore = llvm::sys::fs::remove(temporary);
  out.clear_error();
  llvm::pruneCache(folder, {.Interval = std::chrono::minutes(1),
                            .Expiration = std::chrono::seconds(0),
                            .MaxSizePercentageOfAvailableSpace = 0,
                            .MaxSizeBytes = MaxBytes,
                            .MaxSizeFiles = MaxEntries});
}

} // namespace gradus
