#include "train/files/TensorFile.h"

#include "ir/text/ForeignFile.h"
#include "train/files/Formats.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

#include <glob.h>

namespace gradus {
namespace {

/// Enough to tell the formats apart.
constexpr size_t SniffedBytes = 32;

Bytes openFile(StringRef path, FileAccess access) {
  // A device could be read for ever.
  if (llvm::sys::fs::get_file_type(path) == llvm::sys::fs::file_type::character_file)
    throw Diagnostic({}, gradus::format("cannot read {0}: it is a device", path));
  // Only with both does LLVM never map.
  bool reads = access == FileAccess::Read;
  auto buffer =
      llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/reads, /*IsVolatile=*/reads);
  if (!buffer)
    throw Diagnostic({}, gradus::format("cannot read {0}: {1}", path, buffer.getError().message()));
  std::shared_ptr<const llvm::MemoryBuffer> owner = std::move(*buffer);
  return {owner->getBuffer(), owner, owner->getBufferKind() == llvm::MemoryBuffer::MemoryBuffer_MMap};
}

std::string whyUnreadable(StringRef start) {
  if (start.empty())
    return "the file is empty";
  return describeForeignFile(start, Wanted::Tensors).value_or("this is not a safetensors, .npy, .npz or IDX file");
}

std::string nameAfter(StringRef path) {
  path.consume_back(".gz");
  return llvm::sys::path::stem(path).str();
}

TensorFile readAnyFormat(StringRef path, FileAccess access) {
  using Compression = ByteReader::Compression;
  Bytes bytes = openFile(path, access);
  std::string start = bytes.text.take_front(SniffedBytes).str();
  Compression compression = Compression::None;
  if (!looksLikeSafetensors(bytes.text)) {
    if (bytes.text.starts_with("PK\3\4") || bytes.text.starts_with("PK\5\6"))
      return readNpz(path, bytes);
    if (bytes.text.starts_with("\x1F\x8B")) {
      compression = Compression::Gzip;
      start = ByteReader(path.str(), bytes, compression).inflateAtMost(SniffedBytes);
    }
  }

  ByteReader reader(path.str(), bytes, compression);
  TensorFile file;
  bool isIdx = start.starts_with(StringRef("\0\0", 2)) && !looksLikeSafetensors(start);
  if (start.starts_with("\x93NUMPY"))
    file.tensors[nameAfter(path)] = readNpy(reader);
  else if (isIdx)
    file.tensors[nameAfter(path)] = readIdx(reader);
  else if (looksLikeSafetensors(start) || StringRef(start).substr(8, 2) == "{\"")
    file = readSafetensors(reader);
  else
    reader.refuse("{0}", whyUnreadable(start));
  reader.finish();
  return file;
}

} // namespace

bool isAligned(const Tensor &tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data()) % byteSize(tensor.dtype()) == 0;
}

std::pair<StringRef, StringRef> splitNamedPath(StringRef text) {
  auto [name, path] = text.split('=');
  if (path.empty() || name.contains('/') || llvm::sys::fs::exists(text))
    return {"", text};
  return {name, path};
}

std::vector<std::string> expandGlob(StringRef pattern) {
  glob_t matches{};
  auto release = llvm::make_scope_exit([&] { globfree(&matches); });
  if (llvm::sys::fs::exists(pattern) || glob(pattern.str().c_str(), GLOB_TILDE, nullptr, &matches) != 0)
    return {pattern.str()};
  std::vector<std::string> paths(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  // By bytes, whatever the locale.
  llvm::sort(paths);
  return paths;
}

Expected<TensorFile> readTensorFile(StringRef path, StringRef name, Misaligned misaligned, FileAccess access) {
  TensorFile file;
  if (Error failure = guarded([&] {
        file = readAnyFormat(path, access);
        if (!name.empty()) {
          if (file.tensors.size() != 1)
            throwIf(error("{0} holds {1} tensors, so `{2}=` cannot name it", path, file.tensors.size(), name));
          Tensor only = file.tensors.begin()->second;
          file.tensors = {{name.str(), only}};
        }
        for (Tensor &tensor : llvm::make_second_range(file.tensors))
          if (misaligned == Misaligned::Copy && !isAligned(tensor))
            tensor = tensor.clone();
      }))
    return failure;
  return file;
}

Expected<TensorFile> readTensorFile(StringRef namedPath, FileAccess access) {
  auto [name, path] = splitNamedPath(namedPath);
  return readTensorFile(path, name, Misaligned::Copy, access);
}

} // namespace gradus
