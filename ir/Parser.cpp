#include "ir/Parser.h"

#include "ir/Memory.h"
#include "ir/Verifier.h"
#include "ir/text/ForeignFile.h"
#include "ir/text/GraphText.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FileSystem.h"

namespace gradus {

/// Lines and columns are 32 bits wide.
static constexpr size_t MaxTextBytes = size_t{1} << 31;

/// The number after `version` or `gradus`.
static int64_t parseVersion(Scanner &in, StringRef keyword, int64_t oldest, int64_t newest) {
  in.skipBlanks();
  if (!llvm::isDigit(in.here()))
    in.failExpecting(gradus::format("a number after '{0}'", keyword));
  Location start = in.location();
  StringRef digits = in.takeWhile([](char c) { return Scanner::isWordCharacter(c) || c == '.'; });
  if (!llvm::all_of(digits, llvm::isDigit))
    failAt(start, "a version is a whole number, not '{0}'", digits);
  int64_t version = 0;
  if (digits.getAsInteger(10, version) || version > newest)
    failAt(start, "{0} {1} is newer than this build of Gradus, which reads up to {0} {2}", keyword, digits, newest);
  if (version < oldest)
    failAt(start, "there is no {0} {1}; the first is {2}", keyword, version, oldest);
  return version;
}

/// PowerShell's `>` writes UTF-16.
static std::shared_ptr<const Source> inUtf8(std::shared_ptr<const Source> source) {
  ArrayRef<char> bytes(source->text.data(), source->text.size());
  if (!llvm::hasUTF16ByteOrderMark(bytes))
    return source;
  Source converted{source->name};
  if (!llvm::convertUTF16ToUTF8String(bytes, converted.text))
    failAt({}, "{0} begins as UTF-16, but is damaged or cut short", source->name);
  return std::make_shared<const Source>(std::move(converted));
}

static std::shared_ptr<const Source> withPlainSpaces(std::shared_ptr<const Source> source) {
  if (source->text.find(NoBreakSpace) == std::string::npos)
    return source;
  SmallVector<StringRef> pieces;
  StringRef(source->text).split(pieces, NoBreakSpace);
  return std::make_shared<const Source>(Source{source->name, llvm::join(pieces, " ")});
}

static void checkTextSize(StringRef name, uint64_t bytes) {
  if (bytes > MaxTextBytes)
    failAt({}, "{0} is larger than the limit of 2 GiB; keep tensors in a file of their own", name);
}

static void refuseForeignFile(const Source &source) {
  // Their first line is not worth quoting.
  Source named{source.name};
  if (std::optional<std::string> description = describeForeignFile(source.text, Wanted::Graph))
    failAt({&named, 1, 1}, "{0}", *description);
}

static void parseFile(const Source &source, Graph &graph) {
  checkTextSize(source.name, source.text.size());
  refuseForeignFile(source);
  if (StringRef text = source.text; !text.contains('\n') && text.rtrim().contains('\r'))
    failAt({&source, 1, 1}, "the lines of this file end in CR alone; save it with LF or CRLF");
  Scanner in(source);
  if (in.consumeWord("version"))
    graph.version = parseVersion(in, "version", 0, CurrentVersion);
  if (in.consumeWord("gradus"))
    graph.gradusVersion = parseVersion(in, "gradus", 1, CurrentGradusVersion);
  parseGraph(in, graph);
  if (in.peekWord() == "with")
    failAt(in.location(), "no node is left that takes a subgraph");
  if (!in.atEnd())
    in.failExpecting("the end of the file after the return");
}

Expected<std::unique_ptr<Graph>> parse(std::shared_ptr<const Source> source, std::optional<int64_t> assumedVersion) {
  auto graph = std::make_unique<Graph>();
  graph->version = assumedVersion.value_or(CurrentVersion);
  if (graph->version < 0 || graph->version > CurrentVersion)
    return error("operator version {0} is not one that this build of Gradus reads: 0 to {1}", graph->version,
                 CurrentVersion);
  if (Error failure = guarded([&] {
        graph->sources.push_back(withPlainSpaces(inUtf8(std::move(source))));
        parseFile(*graph->sources.back(), *graph);
      }))
    return failure;
  return graph;
}

Expected<std::unique_ptr<Graph>> readGraph(std::string name, std::string text, std::optional<int64_t> assumedVersion) {
  Expected<std::unique_ptr<Graph>> graph =
      parse(std::make_shared<const Source>(Source{std::move(name), std::move(text)}), assumedVersion);
  if (!graph)
    return graph.takeError();
  if (Error failure = verify(**graph))
    return failure;
  return graph;
}

/// In pieces, since a file of another kind may be huge, and a stream endless.
static void readText(llvm::sys::fs::file_t file, Source &source) {
  constexpr size_t Piece = 64 << 10;
  llvm::sys::fs::file_status status;
  uint64_t expected = llvm::sys::fs::status(file, status) ? 0 : status.getSize();
  std::vector<char> piece(Piece);
  for (std::string &text = source.text;;) {
    Expected<size_t> count = llvm::sys::fs::readNativeFile(file, piece);
    if (!count)
      failAt({}, "cannot read {0}: {1}", source.name, llvm::toString(count.takeError()));
    if (*count == 0)
      return;
    if (text.size() + *count > text.capacity() && text.size() >= Piece) {
      refuseForeignFile(source);
      checkTextSize(source.name, std::max<uint64_t>(expected, text.size()));
      size_t capacity = expected > text.size() ? expected : 2 * text.size();
      claimMemory(capacity);
      text.reserve(capacity);
    }
    text.append(piece.data(), *count);
  }
}

Expected<Source> loadSource(StringRef path) {
  namespace fs = llvm::sys::fs;
  bool isStandardInput = path == "-";
  Expected<fs::file_t> file = isStandardInput ? fs::getStdinHandle() : fs::openNativeFileForRead(path);
  if (!file)
    return error("cannot read {0}: {1}", path, llvm::toString(file.takeError()));
  auto closer = llvm::make_scope_exit([&] { std::ignore = isStandardInput || fs::closeFile(*file); });
  Source source{isStandardInput ? "<stdin>" : path.str()};
  if (Error failure = guarded([&] { readText(*file, source); }))
    return failure;
  return source;
}

Expected<std::unique_ptr<Graph>> loadGraph(StringRef path, std::optional<int64_t> assumedVersion) {
  Expected<Source> source = loadSource(path);
  if (!source)
    return source.takeError();
  return readGraph(std::move(source->name), std::move(source->text), assumedVersion);
}

} // namespace gradus
