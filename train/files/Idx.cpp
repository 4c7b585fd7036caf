#include "train/files/Formats.h"

#include "llvm/Support/Endian.h"

namespace gradus {

static std::optional<DType> idxType(uint8_t code) {
  switch (code) {
  case 0x08: return DType::Byte;
  case 0x09: return DType::Char;
  case 0x0B: return DType::Short;
  case 0x0C: return DType::Int;
  case 0x0D: return DType::Float;
  case 0x0E: return DType::Double;
  default: return std::nullopt;
  }
}

// Two zero bytes, the type's code and the rank; then the sizes and the elements, all big-endian.
Tensor readIdx(ByteReader &reader) {
  Bytes magic = reader.take(4, "the IDX header");
  std::optional<DType> dtype = idxType(magic.text[2]);
  if (!dtype)
    reader.refuse("this is not a safetensors, .npy, .npz or IDX file");
  Ints sizes(static_cast<uint8_t>(magic.text[3]));
  for (int64_t &size : sizes)
    size = llvm::support::endian::read32be(reader.take(4, "an IDX size").text.data());
  return reader.takeTensor(*dtype, sizes, /*bigEndian=*/true, "the IDX array");
}

} // namespace gradus
