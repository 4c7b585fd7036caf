#include "interpreter/cache/Archive.h"

namespace gradus {

GRADUS_FIELDS(TensorInfo, dtype, rareElement, sparse, sizes, strides, requiresGrad, device)

void Archive::bytes(void *data, size_t count) {
  if (out) {
    out->write(static_cast<const char *>(data), count);
    return;
  }
  llvm::copy(unread.take_front(count), static_cast<char *>(data));
  unread = unread.substr(count);
}

void transcribe(Archive &archive, Scalar &scalar) {
  DType dtype = archive.pass(scalar.dtype());
  Scalar passed = isFloating(dtype) ? Scalar(archive.pass(scalar.toDouble())) : Scalar(archive.pass(scalar.toInt()));
  if (archive.isReading())
    scalar = passed.to(dtype);
}

void transcribe(Archive &archive, Tensor &tensor) {
  if (!archive.pass(static_cast<bool>(tensor)))
    return;
  DType dtype = archive.pass(tensor.dtype());
  Ints sizes = archive.pass(Ints(tensor.sizes()));
  if (archive.isReading())
    tensor = Tensor(dtype, sizes);
  archive.bytes(tensor.data(), tensor.byteCount());
}

void transcribe(Archive &archive, Type &type) {
  Type::Kind kind = archive.pass(type.kind());
  if (kind == Type::Kind::Tensor) {
    if (archive.isReading())
      type = Type(archive.pass(TensorInfo()));
    else
      archive(type.info());
    return;
  }
  std::vector<Type> elements = archive.pass(type.elements().vec());
  std::vector<std::string> names = archive.pass(type.names().vec());
  if (archive.isReading())
    type = Type(kind, std::move(elements), std::move(names));
}

void transcribe(Archive &archive, Location &location) {
  auto &[source, line, column] = location;
  const auto *own = llvm::find_if(archive.sources, [&](const auto &other) { return other.get() == location.source; });
  archive.isComplete &= !source || own != archive.sources.end();
  size_t position = archive.pass<size_t>(own - archive.sources.begin());
  if (archive.isReading() && position < archive.sources.size())
    source = archive.sources[position].get();
  archive(line, column);
}

} // namespace gradus
