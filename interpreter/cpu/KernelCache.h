#pragma once

#include "ir/Support.h"

namespace gradus {

/// Object files on disk, under `GRADUS_CACHE_DIR` or else the user's cache folder. It only ever saves time: an entry
/// that is missing or damaged reads as nothing, and one that cannot be written is dropped.
class KernelCache {
public:
  /// `description` holds all that the objects depend on, but for the version of the emitters.
  explicit KernelCache(StringRef description);

  std::optional<std::vector<std::string>> read() const;
  /// Also removes the entries used longest ago, once the folder is past its bound.
  void write(ArrayRef<std::string> objects) const;

private:
  std::string folder;
  std::string path;
};

} // namespace gradus
