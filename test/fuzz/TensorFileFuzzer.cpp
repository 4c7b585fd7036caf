// Safetensors, .npy, .npz, IDX and gzip, through the entry that users' files take.

#include "test/fuzz/Fuzzing.h"
#include "train/files/TensorFile.h"

#include "llvm/Support/Endian.h"

#define ZLIB_CONST
#include <zlib.h>

using namespace gradus;
using namespace gradus::fuzzing;

static std::string gzipped(StringRef bytes) {
  z_stream stream{};
  // A small window is quicker to set up.
  constexpr int WindowBits = 9, AsGzip = 16;
  deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, WindowBits + AsGzip, 1, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = bytes.bytes_begin();
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef *>(packed.data());
  stream.avail_out = packed.size();
  require(deflate(&stream, Z_FINISH) == Z_STREAM_END, "zlib compresses the input");
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

/// Copies of the tensors, so that every element has been read.
static std::optional<std::vector<Tensor>> tensorsIn(StringRef bytes) {
  std::vector<Tensor> tensors;
  bool isRead = succeeds([&] {
    for (const auto &[name, tensor] : throwIf(readTensorFile(MemoryFile(bytes).path(), "")).tensors) {
      require(isAligned(tensor), "tensors are aligned");
      tensors.push_back(tensor.clone());
    }
  });
  return isRead ? std::optional(tensors) : std::nullopt;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  StringRef bytes(reinterpret_cast<const char *>(data), size);
  std::optional<std::vector<Tensor>> tensors = tensorsIn(bytes);
  // Mutations seldom keep a gzip stream whole, so what lies behind its checksum is reached this way.
  if (!bytes.starts_with("PK") && !bytes.starts_with("\x1F\x8B"))
    require(tensorsIn(gzipped(bytes)) == tensors, "gzip changes nothing");
  return 0;
}

/// Half of the time, a header's stated length follows what is inserted or removed.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t maxSize, unsigned seed) {
  using namespace llvm::support::endian;
  Mutation mutation(data, size, seed);
  std::string &text = mutation.text;
  mutation.below(4) ? mutation.changeBytes(text) : mutation.changeNumber(text);
  size_t lengthAt = StringRef(text).starts_with("\x93NUMPY") ? 8 : 0;
  if (text.size() > 10 && (lengthAt || text[8] == '{') && mutation.below(2))
    write16le(&text[lengthAt], read16le(&text[lengthAt]) + text.size() - size);
  return mutation.finish(maxSize);
}
