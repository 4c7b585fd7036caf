#include "ir/text/ForeignFile.h"

#include "llvm/Support/ConvertUTF.h"

namespace gradus {

std::optional<std::string> describeForeignFile(StringRef bytes) {
  auto is = [](StringRef what, StringRef remedy) {
    return ("this is " + what + ", not a graph's text; " + remedy).str();
  };
  auto at = [&](size_t index) { return index < bytes.size() ? bytes.bytes_begin()[index] : -1; };
  StringRef dump = "in PyTorch, script or trace the model and save str(model.inlined_graph)";
  StringRef tensors = "give tensors with --inputs, --params or --data";

  if (bytes.starts_with("PK\x03\x04"))
    return is("a zip archive (a .pt or .npz file)", dump);
  if (at(0) == 0x80 && at(1) >= 2 && at(1) <= 5)
    return is("a Python pickle", dump);
  // A 64-bit length, then JSON.
  if (at(5) == 0 && at(6) == 0 && at(7) == 0 && at(8) == '{')
    return is("a safetensors file", tensors);
  if (bytes.starts_with("\x93NUMPY"))
    return is("a NumPy array", tensors);
  if (bytes.starts_with("\x1F\x8B"))
    return is("a gzip file", "unpack it first");
  if (llvm::hasUTF16ByteOrderMark({bytes.data(), bytes.size()}) || (at(0) > 0 && at(1) == 0 && at(2) > 0 && at(3) == 0))
    return is("UTF-16", "save it as UTF-8");
  // Protobuf: field 1, the IR version, then the producer, a domain, a model version, a doc string or the graph.
  if (at(0) == 0x08 && llvm::is_contained({0x12, 0x1A, 0x22, 0x28, 0x32, 0x3A}, at(2)))
    return is("an ONNX model", dump);
  if (!bytes.contains('\n') && bytes.rtrim().contains('\r'))
    return "the lines of this file end in CR alone; save it with LF or CRLF";
  StringRef start = bytes.ltrim();
  for (StringRef keyword : {"def ", "class ", "import ", "from "})
    if (start.starts_with(keyword))
      return is("Python source", dump);
  return std::nullopt;
}

} // namespace gradus
