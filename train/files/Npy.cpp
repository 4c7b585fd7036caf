#include "train/files/Formats.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Endian.h"

#include <cstring>

namespace gradus {
namespace {

constexpr uint32_t MaxHeaderBytes = 1 << 16;

/// What follows `'key':` in the header, which is a Python dict.
StringRef valueOf(const ByteReader &reader, StringRef header, StringRef key) {
  StringRef rest = header.split(gradus::format("'{0}'", key)).second.ltrim();
  if (!rest.consume_front(":"))
    reader.refuse("the .npy header has no '{0}'", key);
  return rest.ltrim();
}

Ints readShape(const ByteReader &reader, StringRef text) {
  Ints sizes;
  bool opened = text.consume_front("(");
  while (!(text = text.ltrim(" ,L")).starts_with(")") || !opened)
    if (!opened || text.consumeInteger(10, sizes.emplace_back()))
      reader.refuse("the shape in the .npy header is not a tuple of sizes");
  return sizes;
}

/// `source` holds its elements with the first axis varying fastest.
Tensor fromFortranOrder(const Tensor &source) {
  Tensor result(source.dtype(), source.sizes());
  Ints strides = rowMajorStrides(source.sizes());
  Ints index(source.rank());
  int64_t width = byteSize(source.dtype());
  for (int64_t from = 0, to = 0, count = source.numel(); from < count; ++from) {
    std::memcpy(result.data() + to * width, source.data() + from * width, width);
    for (int64_t axis = 0; axis < source.rank(); ++axis) {
      to += strides[axis];
      if (++index[axis] < source.sizes()[axis])
        break;
      to -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return result;
}

} // namespace

Tensor readNpy(ByteReader &reader) {
  using namespace llvm::support::endian;
  Bytes magic = reader.take(8, "the .npy header");
  if (!magic.text.starts_with("\x93NUMPY") || magic.text[6] < 1 || magic.text[6] > 3)
    reader.refuse("this is not a .npy array of version 1, 2 or 3");
  uint32_t length = magic.text[6] == 1 ? read16le(reader.take(2, "the .npy header").text.data())
                                       : read32le(reader.take(4, "the .npy header").text.data());
  if (length > MaxHeaderBytes)
    reader.refuse("the .npy header has {0} bytes, past the limit of {1}", length, MaxHeaderBytes);
  Bytes header = reader.take(length, "the .npy header");

  StringRef type = valueOf(reader, header.text, "descr");
  type = type.consume_front("'") ? type.split('\'').first : "structured";
  std::optional<DType> dtype = llvm::StringSwitch<std::optional<DType>>(type.ltrim("<>|="))
                                   .Case("f8", DType::Double)
                                   .Case("f4", DType::Float)
                                   .Case("f2", DType::Half)
                                   .Case("i8", DType::Long)
                                   .Case("i4", DType::Int)
                                   .Case("i2", DType::Short)
                                   .Case("i1", DType::Char)
                                   .Case("u1", DType::Byte)
                                   .Case("b1", DType::Bool)
                                   .Default(std::nullopt);
  if (!dtype)
    reader.refuse("the array's element type is '{0}'; Gradus reads float16 to float64, int8 to int64, uint8 and bool, "
                  "so save array.astype(...) instead",
                  type);
  Ints sizes = readShape(reader, valueOf(reader, header.text, "shape"));
  bool isFortran = valueOf(reader, header.text, "fortran_order").starts_with("True");
  Tensor tensor = reader.takeTensor(*dtype, sizes, /*bigEndian=*/type.starts_with(">"), "the array");
  return isFortran ? fromFortranOrder(tensor) : tensor;
}

} // namespace gradus
