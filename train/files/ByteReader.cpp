#include "train/files/ByteReader.h"

#include "ir/Pages.h"

#include <algorithm>
#include <bit>
#include <sys/mman.h>
#define ZLIB_CONST
#include <zlib.h>

namespace gradus {

static_assert(std::endian::native == std::endian::little, "tensor files are mapped as they are");

/// No deflate stream expands further, so a size past this is refused before memory is taken for it.
static constexpr uint64_t MaxExpansion = 1032;
/// zlib counts in 32 bits.
static constexpr uint64_t MaxChunk = uint64_t{1} << 30;

struct ByteReader::Inflater {
  z_stream stream{};
  bool isGzip;
  bool ended = false;
  uint64_t sourceSize;
  uint32_t crc = 0;

  Inflater(bool isGzip, uint64_t sourceSize) : isGzip(isGzip), sourceSize(sourceSize) {
    if (inflateInit2(&stream, isGzip ? MAX_WBITS + 16 : -MAX_WBITS) != Z_OK)
      throw std::bad_alloc();
  }
  ~Inflater() { inflateEnd(&stream); }
};

ByteReader::ByteReader(std::string name, Bytes source, Compression compression)
    : name(std::move(name)), rest(std::move(source)) {
  if (compression != Compression::None)
    inflater = std::make_unique<Inflater>(compression == Compression::Gzip, rest.text.size());
}

ByteReader::~ByteReader() = default;

uint64_t ByteReader::inflateInto(char *destination, uint64_t count) {
  z_stream &stream = inflater->stream;
  uint64_t done = 0;
  while (done < count && !inflater->ended) {
    uInt offered = stream.avail_in = std::min<uint64_t>(rest.text.size(), MaxChunk);
    uInt room = stream.avail_out = std::min(count - done, MaxChunk);
    stream.next_in = rest.text.bytes_begin();
    stream.next_out = reinterpret_cast<Bytef *>(destination + done);
    int status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END)
      refuse("the compressed data is {0}", status == Z_BUF_ERROR ? "cut short" : "damaged");
    rest.text = rest.text.drop_front(offered - stream.avail_in);
    done += room - stream.avail_out;
    // A gzip file may be several streams, one after the other.
    if (status == Z_STREAM_END && inflater->isGzip && !rest.text.empty())
      inflateReset(&stream);
    else
      inflater->ended = status == Z_STREAM_END;
  }
  if (!inflater->isGzip && done)
    inflater->crc = crc32_z(inflater->crc, reinterpret_cast<Bytef *>(destination), done);
  return done;
}

std::string ByteReader::inflateAtMost(uint64_t count) {
  std::string bytes(count, '\0');
  bytes.resize(inflateInto(bytes.data(), count));
  return bytes;
}

Bytes ByteReader::take(uint64_t count, StringRef what) {
  if (!inflater) {
    if (count > rest.text.size())
      refuse("the file is cut short: {0} takes {1} bytes, but {2} are left", what, count, rest.text.size());
    Bytes taken{rest.text.take_front(count), rest.owner, rest.isMapped};
    rest.text = rest.text.drop_front(count);
    return taken;
  }
  if (count > MaxInflatedBytes)
    refuse("{0} expands to {1} bytes, past the limit of {2} GiB; store it uncompressed", what, count,
           MaxInflatedBytes >> 30);
  if (count / MaxExpansion <= inflater->sourceSize) {
    auto buffer = std::make_shared<Tensor>(DType::Byte, Ints{static_cast<int64_t>(count)});
    if (inflateInto(buffer->dataAs<char>(), count) == count)
      return {{buffer->dataAs<char>(), count}, buffer};
  }
  refuse("the file is cut short: {0} takes {1} bytes", what, count);
}

int64_t ByteReader::byteCount(DType dtype, ArrayRef<int64_t> sizes, StringRef what) const {
  if (sizes.size() > MaxRank)
    refuse("{0} has {1} dimensions, past the limit of {2}", what, sizes.size(), MaxRank);
  std::optional<int64_t> count = checkedProduct(sizes);
  if (!count)
    refuse("{0} has the impossible shape {1}", what, toString(sizes));
  return *count * byteSize(dtype);
}

/// The pages of a large tensor leave the process with it, though other tensors keep the file mapped.
static std::shared_ptr<const void> ownerOf(const Bytes &bytes) {
  constexpr size_t MinReleasedBytes = 64 << 10;
  if (!bytes.isMapped || bytes.text.size() < MinReleasedBytes)
    return bytes.owner;
  return {bytes.text.begin(), [bytes](const char *begin) { advisePages(begin, bytes.text.size(), MADV_DONTNEED); }};
}

Tensor ByteReader::takeTensor(DType dtype, ArrayRef<int64_t> sizes, bool bigEndian, StringRef what) {
  Bytes bytes = take(byteCount(dtype, sizes, what), what);
  Tensor tensor(dtype, sizes, reinterpret_cast<std::byte *>(const_cast<char *>(bytes.text.data())), ownerOf(bytes),
                bytes.isMapped);
  int64_t width = byteSize(dtype);
  if (bigEndian && width > 1) {
    Tensor swapped(dtype, sizes);
    for (size_t at = 0; at < bytes.text.size(); at += width)
      std::reverse_copy(tensor.data() + at, tensor.data() + at + width, swapped.data() + at);
    return swapped;
  }
  // Kernels take a `Bool` to be 0 or 1.
  if (dtype == DType::Bool && llvm::any_of(bytes.text.bytes(), [](uint8_t byte) { return byte > 1; })) {
    Tensor clean(dtype, sizes);
    llvm::transform(bytes.text, clean.dataAs<bool>(), [](char byte) { return byte != 0; });
    return clean;
  }
  return tensor;
}

void ByteReader::finish() {
  char extra = 0;
  if (inflater ? inflateInto(&extra, 1) != 0 : !rest.text.empty())
    refuse("the file goes on after its last tensor");
}

uint32_t ByteReader::checksum() const { return inflater->crc; }

} // namespace gradus
