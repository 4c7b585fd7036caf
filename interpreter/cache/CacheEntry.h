#pragma once

#include "interpreter/cache/Archive.h"

namespace gradus {

/// A file under `GRADUS_CACHE_DIR`, or else in the user's cache folder. It only ever saves time: an entry that is
/// missing, damaged or another user's reads as nothing, and one that cannot be written is dropped.
class CacheEntry {
public:
  /// `description` holds all that the contents depend on. Their locations point into `sources`.
  explicit CacheEntry(StringRef description, Archive::SourceList sources = {});

  template <class T> std::optional<T> read() const {
    T contents;
    return readWith([&](Archive &archive) { archive(contents); }) ? std::optional(std::move(contents)) : std::nullopt;
  }
  /// Also removes the entries used longest ago, once the folder is past its bound.
  template <class T> void write(const T &contents) const {
    writeWith([&](Archive &archive) { archive(contents); });
  }

private:
  bool readWith(function_ref<void(Archive &)> reader) const;
  void writeWith(function_ref<void(Archive &)> writer) const;
  std::string checksumOf(StringRef body) const;

  std::string folder;
  std::string path;
  Archive::SourceList sources;
};

} // namespace gradus
