#include "ir/Drawing.h"
#include "ir/OperatorReference.h"
#include "ir/Parser.h"
#include "ir/Printer.h"
#include "ir/Verifier.h"
#include "passes/PassRunner.h"
#include "tools/common/GraphFlags.h"
#include "tools/common/InputFlags.h"
#include "tools/common/Tool.h"
#include "tools/opt/ExpectedDiagnostics.h"
#include "tools/opt/PassTable.h"
#include "tools/opt/Reduce.h"
#include "tools/opt/SplitInput.h"
#include "train/files/AtomicFile.h"
#include "upgraders/Upgrade.h"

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
class Pipeline {
public:
  Pipeline(const UpgraderRegistry &upgraders, const Bindings &bindings, PassRunner &runner)
      : upgraders(upgraders), bindings(bindings), runner(runner) {}

  std::unique_ptr<Graph> run(std::shared_ptr<const Source> source) {
    graph = throwIf(parse(std::move(source), opVersionFromFlags()));
    throwIf(verify(*graph));
    for (const PassEntry *entry : passFlags) {
      prepareFor(*entry);
      if (entry->run) {
        throwIf(runner.run(*graph, entry->name, [&](Graph &target) { return entry->run(target, bindings); }));
        isSpecialized = entry->leavesSpecialized;
      }
    }
    return reduceCommand.empty() ? std::move(graph) : reduceWith(*graph, reduceCommand);
  }

private:
  void prepareFor(const PassEntry &entry) {
    if (entry.needs != PassEntry::Needs::Nothing && graph->version != CurrentVersion)
      throwIf(runner.run(*graph, "upgrade", [&](Graph &target) { return upgrade(target, upgraders); }));
    if (entry.needs == PassEntry::Needs::Specialized && !isSpecialized)
      throwIf(runner.run(*graph, "specialize", [&](Graph &target) { return specialize(target, bindings); }));
  }

  const UpgraderRegistry &upgraders;
  const Bindings &bindings;
  PassRunner &runner;
  std::unique_ptr<Graph> graph;
  bool isSpecialized = false;
};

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
void checkOutputPath() {
  FileRole output{"-o", outputPath};
  refuseOverwriting(output, upgraderFilesFromFlags());
  refuseOverwriting(output, inputFilesFromFlags());
  if (dot || verifyDiagnostics || listPasses || listOperators || !reduceCommand.empty())
    refuseOverwriting(output, graphRole(inputPath));
}

Error optimize() {
  UpgraderRegistry upgraders = throwIf(upgradersFromFlags());
  Bindings bindings = throwIf(inputsFromFlags()).bindings;
  bindings.useDeclaredTypes = true;
  Source whole = throwIf(loadSource(inputPath));
  PassRunner runner({.printAfterEach = printAfterAll ? &llvm::errs() : nullptr});

  std::vector<std::unique_ptr<Graph>> graphs;
  Error failures = Error::success();
  auto add = [&](Error failure) { failures = llvm::joinErrors(std::move(failures), std::move(failure)); };
  auto process = [&](Source part) {
    auto source = std::make_shared<const Source>(std::move(part));
    std::unique_ptr<Graph> &graph = graphs.emplace_back();
    Error outcome = guarded([&] { graph = Pipeline(upgraders, bindings, runner).run(source); });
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

PassTable allPasses() {
  PassTable table = {
      {"upgrade", "Replace old operators by what they meant", PassEntry::Needs::CurrentVersion, nullptr}};
  addFrontPasses(table);
  addGradientPasses(table);
  addStepPasses(table);
  addKernelPasses(table);
  return table;
}

int runOpt(int argc, char **argv) {
  const PassTable table = allPasses();
  for (const PassEntry &entry : table)
    passFlags.getParser().addLiteralOption(entry.name, &entry, entry.summary);
  auto work = [&] {
    checkOutputPath();
    if (listPasses)
      return writeFileAtomically(outputPath, [&](raw_ostream &out) { printPasses(table, out); });
    return listOperators ? writeFileAtomically(outputPath, printOperatorReference) : optimize();
  };
  return runTool(argc, argv, Overview, work, {&driverOptions, &passOptions});
}

} // namespace
} // namespace gradus

int main(int argc, char **argv) { return gradus::runOpt(argc, argv); }
