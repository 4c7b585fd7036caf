#include "bundle/BundleOptions.h"

#include "bundle/Header.h"
#include "ir/Parser.h"
#include "train/OutputPaths.h"
#include "train/files/AtomicFile.h"
#include "train/options/GraphFlags.h"
#include "train/options/SessionFlags.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

namespace gradus {
namespace {

constexpr Flag Output{"o", "FILE.o", "The object file; the header goes beside it, as FILE.h"};
constexpr Flag Name{"name", "NAME", "Begins the names in the header (default: FILE of -o)"};
constexpr Flag Architecture{"target", "x86-64|aarch64", "The architecture (default: this machine's)"};
constexpr Flag Cpu{"cpu", "NAME",
                   "The processor, as LLVM names it (default: this one; with --target, x86-64-v3 or any AArch64)"};
constexpr Flag Threads{"threads", "N", "The most threads (default: the usable cores; with --target or --cpu, 4)"};
constexpr Flag Embed{"embed", "true|false", "Hold the values of --params and --buffers (default true)", true};

constexpr Flag Data{"data", "[NAME=]FILE",
                    "Data whose types and sizes the batches have (default: as the graph declares)"};
constexpr Flag Epochs{"epochs", "N", "The length of the schedule in passes over --data (default 1)"};
constexpr Flag DropLast{"drop-last", "", "Compile no step for the last, short batch of --data"};
constexpr Flag BatchSize{"batch-size", "N", "Rows a batch (default: the first size in the input's type)"};
constexpr Flag ExtraBatchSizes{"extra-batch-sizes", "N,...", "Compile the step for these rows too"};
constexpr Flag ValidBatchSizes{"valid-batch-sizes", "N,...|none",
                               "The rows that can be evaluated (default: the step's)"};
constexpr Flag ValidGraph{"valid-graph", "FILE",
                          "The graph to evaluate (default: the training graph in evaluation mode)"};

Ints readSizes(const Flags &flags, const Flag &flag) {
  Ints sizes;
  for (const std::string &item : flags.items(flag))
    if (!llvm::to_integer(item, sizes.emplace_back(), 10) || sizes.back() < 1)
      throwIf(error("--{0} takes numbers of rows, each at least 1, but has '{1}'", flag.name, item));
  return sizes;
}

void readOutputs(const Flags &flags, BundleOptions &options) {
  options.objectPath = flags.path(Output);
  if (!StringRef(options.objectPath).ends_with(".o"))
    throwIf(error("name the object file with -o FILE.o"));
  options.headerPath = StringRef(options.objectPath).drop_back().str() + "h";
  options.name = flags.text(Name, toIdentifier(llvm::sys::path::stem(options.objectPath)));
  if (options.name.empty() || !llvm::isAlpha(options.name.front()) || options.name != toIdentifier(options.name))
    throwIf(error("'{0}' cannot begin C's names: give a --name of letters, digits and '_' that starts with a letter",
                  options.name));
}

void readBatches(const Flags &flags, BundleOptions &options) {
  for (const Flag &flag : {Epochs, DropLast})
    if (flags.has(flag) && !flags.has(Data))
      throwIf(error("--{0} has no effect without --data", flag.name));
  if (flags.has(Epochs) && flags.has(StepsFlag))
    throwIf(error("--steps cannot go with --epochs: each gives the length of the schedule"));
  options.dataFiles = flags.list(Data);
  options.epochs = flags.count(Epochs, 0, MaxBatches).value_or(1);
  options.dropLast = flags.isOn(DropLast);
  options.batchSize = flags.count(BatchSize, 1);
  options.extraBatchSizes = readSizes(flags, ExtraBatchSizes);
  if (flags.has(ValidBatchSizes))
    options.evaluationBatchSizes = flags.text(ValidBatchSizes) == "none" ? Ints() : readSizes(flags, ValidBatchSizes);
}

} // namespace

FlagList bundleFlags() {
  FlagList ofSession = sessionFlags();
  std::erase_if(ofSession, [](const Flag &flag) {
    return llvm::is_contained({"backend", "tf32", "threads"}, StringRef(flag.name));
  });
  return join({ofSession,
               {Output, Name, Architecture, Cpu, Threads, Embed},
               {Data, Epochs, DropLast, BatchSize, ExtraBatchSizes, ValidBatchSizes, ValidGraph}});
}

BundleOptions readBundle(const Flags &flags, StringRef graphPath, std::optional<int64_t> opVersion) {
  BundleOptions options;
  readOutputs(flags, options);
  readBatches(flags, options);
  static_cast<SessionOptions &>(options) = readSession(flags, throwIf(loadGraph(graphPath, opVersion)), opVersion);
  options.validationGraph = readGraphFile(flags, ValidGraph, opVersion);
  std::vector<FileRole> inputs = inputsOf(options);
  llvm::append_range(inputs, upgraderFiles(flags));
  for (const std::string &path : {options.objectPath, options.headerPath}) {
    refuseOverwriting({"-o", path}, inputs);
    throwIf(checkWritable(path));
  }
  options.embeds = flags.isOn(Embed, true);

  std::optional<llvm::Triple::ArchType> architecture;
  if (std::optional<size_t> chosen = flags.choice(Architecture, {"x86-64", "aarch64"}))
    architecture = *chosen == 0 ? llvm::Triple::x86_64 : llvm::Triple::aarch64;
  options.processor = Processor::choose(architecture, flags.text(Cpu), options.backend.threads);
  return options;
}

} // namespace gradus
