#pragma once

#include "ir/Tensor.h"

#include <map>

namespace gradus {

using Metadata = std::map<std::string, std::string>;

struct TensorFile {
  std::map<std::string, Tensor> tensors;
  Metadata metadata;
};

/// What happens to a tensor whose place in the file is no multiple of its element's size.
enum class Misaligned : uint8_t {
  Copy,
  Keep ///< For a caller that reads it only with `memcpy`.
};

/// A mapping costs no copy, but raises SIGBUS if the file is cut short, which only a process's owner can handle.
enum class FileAccess : uint8_t { Map, Read };

/// Reads safetensors, `.npy`, `.npz` or IDX, told apart by content. Elements stay in the mapped file where they can,
/// and must not be written. The one tensor of a `.npy` or IDX file is named after the file (`x` for `data/x.npy.gz`).
/// A `name` that is not empty replaces that of a file's only tensor.
Expected<TensorFile> readTensorFile(StringRef path, StringRef name, Misaligned misaligned = Misaligned::Copy,
                                    FileAccess access = FileAccess::Map);
/// The same for `[NAME=]PATH`.
Expected<TensorFile> readTensorFile(StringRef namedPath, FileAccess access = FileAccess::Map);

/// The two parts of `NAME=PATH`. The name is empty if there is none, or if the whole is the path of a file.
std::pair<StringRef, StringRef> splitNamedPath(StringRef text);

/// The files that a shell's pattern matches, sorted. A pattern that is a file's path, or matches nothing, gives itself.
std::vector<std::string> expandGlob(StringRef pattern);

bool isAligned(const Tensor &tensor);

/// Writes a safetensors file, whole or not at all.
Error writeTensorFile(StringRef path, const TensorFile &file);

struct TensorHeader {
  std::string name;
  DType dtype;
  Ints sizes;
};

/// All that stands before the elements in such a file. Puts `headers` in the order in which those follow.
std::string safetensorsOpening(std::vector<TensorHeader> &headers, const Metadata &metadata);
/// `F32`, `I64`.
StringRef safetensorsName(DType dtype);

/// `writeTensorFile` with one tensor in memory at a time. `fetch` may throw a `Diagnostic`.
Error writeTensorFile(StringRef path, std::vector<TensorHeader> headers, const Metadata &metadata,
                      function_ref<Tensor(const TensorHeader &)> fetch);

} // namespace gradus
