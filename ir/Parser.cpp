#include "ir/Parser.h"

#include "ir/Verifier.h"
#include "ir/text/ForeignFile.h"
#include "ir/text/GraphText.h"

#include "llvm/Support/MemoryBuffer.h"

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

static std::shared_ptr<const Source> withPlainSpaces(std::shared_ptr<const Source> source) {
  if (source->text.find(NoBreakSpace) == std::string::npos)
    return source;
  SmallVector<StringRef> pieces;
  StringRef(source->text).split(pieces, NoBreakSpace);
  return std::make_shared<const Source>(Source{source->name, llvm::join(pieces, " ")});
}

static void parseFile(const Source &source, Graph &graph) {
  if (source.text.size() > MaxTextBytes)
    failAt({}, "{0} is larger than 2 GiB; keep tensors in a file of their own", source.name);
  if (std::optional<std::string> description = describeForeignFile(source.text))
    failAt({&source, 1, 1}, "{0}", *description);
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
  source = withPlainSpaces(std::move(source));
  graph->sources.push_back(source);
  if (Error failure = guarded([&] { parseFile(*source, *graph); }))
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

Expected<Source> loadSource(StringRef path) {
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!buffer)
    return error("cannot read {0}: {1}", path, buffer.getError().message());
  // One byte past the limit is enough for `parse` to refuse it.
  return Source{path == "-" ? "<stdin>" : path.str(), (*buffer)->getBuffer().take_front(MaxTextBytes + 1).str()};
}

Expected<std::unique_ptr<Graph>> loadGraph(StringRef path, std::optional<int64_t> assumedVersion) {
  Expected<Source> source = loadSource(path);
  if (!source)
    return source.takeError();
  return readGraph(std::move(source->name), std::move(source->text), assumedVersion);
}

} // namespace gradus
