#pragma once

#include "train/files/ByteReader.h"
#include "train/files/TensorFile.h"

// The readers behind `readTensorFile`. They throw a `Diagnostic`, and their tensors may not be aligned.
namespace gradus {

TensorFile readSafetensors(ByteReader &reader);
Tensor readIdx(ByteReader &reader);
Tensor readNpy(ByteReader &reader);
TensorFile readNpz(StringRef path, const Bytes &archive);

} // namespace gradus
