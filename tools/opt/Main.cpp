#include "ir/Drawing.h"
#include "ir/OperatorReference.h"
#include "ir/Parser.h"
#include "ir/Printer.h"
#include "ir/Verifier.h"
#include "tools/common/Tool.h"
#include "tools/opt/ExpectedDiagnostics.h"
#include "tools/opt/Reduce.h"
#include "tools/opt/SplitInput.h"
#include "train/files/AtomicFile.h"
#include "train/options/GraphFlags.h"
#include "train/options/InputFlags.h"
#include "train/pipeline/Pipeline.h"

namespace gradus {
namespace {

namespace cl = llvm::cl;

constexpr StringRef Overview = R"(Reads a graph, checks it, runs passes on it in the order given, and prints it.

  gradus-opt model.ir                                     check a dump, and print it in today's spelling
  gradus-opt old.ir --op-version=3 --upgrade -o new.ir    bring an old dump up to date
  gradus-opt model.ir --inputs=x.safetensors --specialize --autodiff
  gradus-opt model.ir --dot | dot -Tsvg > model.svg       draw it

A pass that needs sizes takes them from --inputs, or else from the types of the graph's inputs.
)";

cl::OptionCategory driverOptions("Driver options");
cl::OptionCategory passOptions("Passes");

cl::opt<std::string> inputPath(cl::Positional, cl::desc("[FILE|-]"), cl::init("-"), cl::cat(driverOptions));
cl::opt<std::string> outputPath("o", cl::value_desc("FILE"), cl::init("-"), cl::cat(driverOptions),
                                cl::desc("Write to FILE, whole or not at all (default: standard output)"));
cl::opt<std::string>
    reduceCommand("reduce", cl::value_desc("COMMAND"), cl::cat(driverOptions),
                  cl::desc("After the passes, shrink the graph while COMMAND exits 0 for the file $1"));
cl::list<const PassEntry *> passFlags(cl::desc("These run in the order given:"), cl::cat(passOptions));

cl::opt<bool> flag(StringRef name, StringRef help) {
  return cl::opt<bool>(name, cl::desc(help), cl::cat(driverOptions));
}
cl::opt<bool> splitInput = flag("split-input-file", "Take each part between '# -----' lines as a graph of its own");
cl::opt<bool> verifyDiagnostics =
    flag("verify-diagnostics", "Check errors against '# expected-error {{text}}' comments");
cl::opt<bool> printAfterAll = flag("print-after-all", "Print the graph to standard error after each pass");
cl::opt<bool> timePasses = flag("time-passes", "Print each pass's time and node count to standard error");
cl::opt<bool> dot = flag("dot", "Print a Graphviz drawing of the graph in place of its text");
cl::opt<bool> listPasses = flag("list-passes", "Print the passes, one a line, and stop");
cl::opt<bool> listOperators = flag("list-operators", "Print the operator reference as Markdown, and stop");

/// Takes one graph through the passes of the command line.
std::unique_ptr<Graph> transform(std::shared_ptr<const Source> source, std::optional<int64_t> opVersion,
                                 const Pipeline &pipeline, PassRunner &runner) {
  std::unique_ptr<Graph> graph = throwIf(parse(std::move(source), opVersion));
  throwIf(verify(*graph));
  std::vector<std::string> names;
  for (const PassEntry *entry : passFlags)
    names.push_back(entry->name);
  pipeline.run(*graph, names, runner);
  return reduceCommand.empty() ? std::move(graph) : reduceWith(*graph, reduceCommand);
}

/// A part that failed is null, and leaves its place empty.
void printGraphs(ArrayRef<std::unique_ptr<Graph>> graphs, raw_ostream &out) {
  for (auto [index, graph] : llvm::enumerate(graphs)) {
    if (index)
      out << SplitMarker << '\n';
    if (graph)
      dot ? draw(*graph, out) : print(*graph, out);
  }
}

/// Only the graph itself may replace the graph's file.
void checkOutputPath(const Flags &flags) {
  FileRole output{"-o", outputPath};
  refuseOverwriting(output, upgraderFiles(flags));
  refuseOverwriting(output, inputFiles(flags));
  if (dot || verifyDiagnostics || listPasses || listOperators || !reduceCommand.empty())
    refuseOverwriting(output, graphRole(inputPath));
}

Error optimize(const CommandLine &line) {
  Pipeline pipeline(line.options);
  Source whole = throwIf(loadSource(inputPath));
  PassRunner runner({.printAfterEach = printAfterAll ? &llvm::errs() : nullptr});

  std::vector<std::unique_ptr<Graph>> graphs;
  Error failures = Error::success();
  auto add = [&](Error failure) { failures = llvm::joinErrors(std::move(failures), std::move(failure)); };
  auto process = [&](Source part) {
    auto source = std::make_shared<const Source>(std::move(part));
    std::unique_ptr<Graph> &graph = graphs.emplace_back();
    Error outcome = guarded([&] { graph = transform(source, line.opVersion, pipeline, runner); });
    add(verifyDiagnostics ? checkExpectedDiagnostics(*source, std::move(outcome)) : std::move(outcome));
  };
  if (splitInput)
    add(forEachPart(whole, process));
  else
    process(std::move(whole));

  if (timePasses)
    printTimings(runner.timings(), llvm::errs());
  if (!failures || outputPath == "-")
    add(writeFileAtomically(outputPath, [&](raw_ostream &out) { printGraphs(graphs, out); }));
  return failures;
}

void printPasses(const PassTable &table, raw_ostream &out) {
  for (const PassEntry &entry : table)
    out << gradus::format("--{0,-20} {1}\n", entry.name, entry.summary);
}

int runOpt(int argc, char **argv) {
  const PassTable table = builtinPasses();
  for (const PassEntry &entry : table)
    passFlags.getParser().addLiteralOption(entry.name, &entry, entry.summary);
  auto work = [&](const CommandLine &line) {
    checkOutputPath({line.options, pipelineFlags(), "gradus-opt"});
    if (listPasses)
      throwIf(writeFileAtomically(outputPath, [&](raw_ostream &out) { printPasses(table, out); }));
    else if (listOperators)
      throwIf(writeFileAtomically(outputPath, printOperatorReference));
    else if (Error failures = optimize(line)) // There may be one for each part.
      throw api::Error(llvm::toString(std::move(failures)));
  };
  return runTool(argc, argv, Overview, pipelineFlags(), work, {&driverOptions, &passOptions});
}

} // namespace
} // namespace gradus

int main(int argc, char **argv) { return gradus::runOpt(argc, argv); }
