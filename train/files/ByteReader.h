#pragma once

#include "ir/Diagnostic.h"
#include "ir/Tensor.h"

namespace gradus {

/// The most that one compressed file, or one array of an archive, may expand to.
inline constexpr uint64_t MaxInflatedBytes = uint64_t{16} << 30;

/// Bytes, and what keeps them alive.
struct Bytes {
  StringRef text;
  std::shared_ptr<const void> owner;
  /// Whether they lie in a mapped file, from which pages that are dropped come back.
  bool isMapped = false;
};

/// Reads bytes in order, from a file or through zlib. Every failure throws a `Diagnostic` that begins with the name.
class ByteReader {
public:
  enum class Compression : uint8_t { None, Gzip, Deflate };

  ByteReader(std::string name, Bytes source, Compression compression = Compression::None);
  ~ByteReader();

  /// The next `count` bytes, which hold `what`. They are not copied unless they are compressed.
  Bytes take(uint64_t count, StringRef what);
  /// The next `count` bytes of a compressed stream, or all that are left.
  std::string inflateAtMost(uint64_t count);
  /// The next bytes as a tensor, which may not be aligned.
  Tensor takeTensor(DType dtype, ArrayRef<int64_t> sizes, bool bigEndian, StringRef what);
  /// Checks that nothing is left, and the checksum of a gzip file.
  void finish();
  /// The CRC-32 of what has been read from a `Deflate` stream.
  uint32_t checksum() const;
  /// The bytes that `sizes` elements of `dtype` take. Refuses sizes that no tensor can have.
  int64_t byteCount(DType dtype, ArrayRef<int64_t> sizes, StringRef what) const;

  template <class... Ts> [[noreturn]] void refuse(const char *text, const Ts &...values) const {
    throw Diagnostic({}, name + ": " + gradus::format(text, values...));
  }

private:
  struct Inflater;
  uint64_t inflateInto(char *destination, uint64_t count);

  std::string name;
  Bytes rest;
  std::unique_ptr<Inflater> inflater;
};

} // namespace gradus
