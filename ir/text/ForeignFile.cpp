#include "ir/text/ForeignFile.h"

namespace gradus {
namespace {

struct FileKind {
  StringRef name;
  /// The remedies where a graph, and where tensors were wanted. One is empty if such a file may be right there.
  StringRef forGraph, forTensors;
};

bool startsWithAny(StringRef bytes, std::initializer_list<StringRef> starts) {
  return llvm::any_of(starts, [&](StringRef start) { return bytes.starts_with(start); });
}

FileKind identify(StringRef bytes) {
  constexpr StringRef Export = "in Python, load the model and call gradus.export(model, example, path), or save "
                               "str(torch.jit.trace(model, example).inlined_graph)";
  constexpr StringRef Convert = "in Python, convert a model with gradus.export(model, example, path), or a dict of "
                                "tensors with safetensors.torch.save_file(torch.load(PATH), \"tensors.safetensors\")";
  constexpr StringRef ExportSource =
      "convert the PyTorch model that it came from, with gradus.export(model, example, path)";
  constexpr StringRef AsTensors = "give tensors with --inputs, --params or --data";
  constexpr StringRef Fetch = "fetch the file with `git lfs pull`";
  constexpr size_t ZipNameEnd = 512;
  auto at = [&](size_t index) { return index < bytes.size() ? bytes.bytes_begin()[index] : -1; };

  if (looksLikeSafetensors(bytes))
    return {"a safetensors file", AsTensors, ""};
  if (bytes.starts_with("PK\3\4")) {
    if (bytes.take_front(ZipNameEnd).contains(".npy"))
      return {"a NumPy archive", AsTensors, ""};
    return {"a PyTorch file (a zip archive, as .pt, .pth and .ckpt are)", Export, Convert};
  }
  // Protocols 0 and 1 have no header; they mostly begin with a dict, a list or a class.
  if ((at(0) == 0x80 && at(1) >= 2 && at(1) <= 5) ||
      startsWithAny(bytes, {"(dp0", "(dp1", "(lp0", "(lp1", "ccollections\n", "ccopy_reg\n", "cnumpy", "}q", "]q"}))
    return {"a Python pickle (as old .pt files are)", Export, Convert};
  if (bytes.starts_with("\x93NUMPY"))
    return {"a NumPy array", AsTensors, ""};
  if (bytes.starts_with("\x89HDF"))
    return {"an HDF5 file", ExportSource, "read it with h5py and save its arrays with numpy.savez"};
  if (bytes.starts_with("\x1F\x8B"))
    return {"a gzip file", "unpack it first", ""};
  if (bytes.starts_with("version https://git-lfs"))
    return {"a Git LFS pointer", Fetch, Fetch};
  // Protobuf: field 1, the IR version, then the producer, a domain, a model version, a doc string or the graph.
  if (at(0) == 0x08 && llvm::is_contained({0x12, 0x1A, 0x22, 0x28, 0x32, 0x3A}, at(2)))
    return {"an ONNX model", ExportSource, ExportSource};
  if (at(0) > 0 && at(1) == 0 && at(2) > 0 && at(3) == 0)
    return {"UTF-16 with no byte order mark", "save it as UTF-8", ""};
  if (at(0) == 0)
    return {"a binary file", AsTensors, ""};
  if (startsWithAny(bytes.ltrim(), {"def ", "class ", "import ", "from "}))
    return {"Python source", Export, Convert};
  if (startsWithAny(bytes.ltrim(), {"graph(", "version "}))
    return {"a graph's text", "", "give the graph before the options, and a safetensors file here"};
  return {};
}

} // namespace

bool looksLikeSafetensors(StringRef bytes) { return bytes.substr(4, 5) == StringRef("\0\0\0\0{", 5); }

std::optional<std::string> describeForeignFile(StringRef bytes, Wanted wanted) {
  FileKind kind = identify(bytes);
  bool isGraph = wanted == Wanted::Graph;
  StringRef remedy = isGraph ? kind.forGraph : kind.forTensors;
  if (remedy.empty())
    return std::nullopt;
  return ("this is " + kind.name + ", not " + (isGraph ? "a graph's text" : "a file of tensors that Gradus reads") +
          "; " + remedy)
      .str();
}

} // namespace gradus
