#include "train/options/TrainFlags.h"

#include "train/options/BackendFlags.h"
#include "train/options/GraphFlags.h"
#include "train/options/SessionFlags.h"

#include "llvm/ADT/StringExtras.h"

namespace gradus {
namespace {

constexpr Flag Data{"data", "[NAME=]FILE",
                    "Rows for the other inputs: safetensors, .npy, .npz or IDX. Repeat it, or give a glob, for shards"};
constexpr Flag BatchSize{"batch-size", "N", "Rows a batch (default: the first size in the input's type)"};
constexpr Flag DropLast{"drop-last", "", "Leave out an epoch's last, short batch"};
constexpr Flag Shuffle{"shuffle", "true|false", "Take the rows in a new order each epoch (default true)", true};
constexpr Flag Epochs{"epochs", "N", "The length of the run in passes over the data (default 1)"};
constexpr Flag StopAfter{"stop-after", "N", "Stop once N steps of the whole run are done, with the schedule unchanged"};
constexpr Flag Hogwild{"hogwild", "N", "N workers of one thread each update the parameters without locks"};

constexpr Flag Valid{"valid", "SET=[NAME=]FILE", "A data set to evaluate whole at each report; may repeat"};
constexpr Flag ValidGraph{"valid-graph", "FILE",
                          "The graph to evaluate (default: the training graph in evaluation mode)"};

constexpr Flag Log{"log", "FILE", "Write each report as a line of JSON"};
constexpr Flag ReportEvery{"report-every", "N", "Report every N steps and at the end (default: at each epoch's end)"};
constexpr Flag PhaseTimes{"phase-times", "", "Add the forward, backward and update time to each report"};
constexpr Flag Profile{"profile", "FILE", "List kernels by time, and write a Chrome trace (default: gradus-trace.json)",
                       true};
constexpr Flag Plot{"plot", "FILE.svg", "Draw the loss, validation and loss-scale curves"};
constexpr Flag Save{"save", "FILE", "Write the final parameters and buffers as safetensors"};
constexpr Flag EmitStep{"emit-step", "FILE", "Write the whole step as a graph file, which --optimizer=none runs"};
constexpr Flag EmitPtx{"emit-ptx", "DIR",
                       "With --backend=cuda, write the step's kernels as .ptx files and stop; needs no GPU"};

constexpr Flag Checkpoint{"checkpoint", "DIR", "Keep the run's whole state here, and the best for each validation set"};
constexpr Flag CheckpointEvery{
    "checkpoint-every", "N",
    "Write it every N steps (default: every 10 minutes), at the end, and on SIGINT or SIGTERM"};
constexpr Flag Resume{"resume", "", "Continue from the checkpoint, if there is one, bit for bit"};

constexpr size_t MaxSetName = 100;

void needs(const Flags &flags, const Flag &flag, const Flag &other) {
  if (flags.has(flag) && !flags.has(other))
    throwIf(error("--{0} has no effect without --{1}", flag.name, other.name));
}

void excludes(const Flags &flags, const Flag &flag, const Flag &other, StringRef reason) {
  if (flags.has(flag) && flags.has(other))
    throwIf(error("--{0} cannot go with --{1}: {2}", flag.name, other.name, reason));
}

std::map<std::string, std::vector<std::string>> readValidationFiles(const Flags &flags) {
  std::map<std::string, std::vector<std::string>> files;
  for (StringRef text : flags.list(Valid)) {
    auto [name, file] = text.split('=');
    // The name goes into keys that are joined by dots, and into a file's name.
    bool isWord = llvm::all_of(name, [](char next) { return llvm::isAlnum(next) || next == '_' || next == '-'; });
    if (name.empty() || file.empty() || !isWord || name.size() > MaxSetName)
      throwIf(error("--valid={0}: expected SET=FILE, where SET has up to {1} letters, digits, '-' and '_'", text,
                    MaxSetName));
    files[name.str()].push_back(file.str());
  }
  return files;
}

void readExecution(const Flags &flags, TrainOptions &options) {
  options.ptxDirectory = flags.path(EmitPtx);
  if (flags.has(EmitPtx) && options.backendName != "cuda")
    throwIf(error("--emit-ptx needs --backend=cuda"));
  options.backend.profile = flags.has(Profile) || flags.isOn(PhaseTimes);
  options.hogwild = flags.count(Hogwild, 1, MaxThreads).value_or(0);
  if (options.hogwild && options.step.microBatches > 1)
    throwIf(error("--hogwild cannot go with --accumulate: the workers would add to the same sums"));
}

} // namespace

FlagList trainFlags() {
  return join({sessionFlags(),
               {Data, BatchSize, DropLast, Shuffle, Epochs, StopAfter, Hogwild},
               {Valid, ValidGraph},
               {Log, ReportEvery, PhaseTimes, Profile, Plot, Save},
               {EmitStep, EmitPtx},
               {Checkpoint, CheckpointEvery, Resume}});
}

TrainOptions readTraining(const Flags &flags, std::shared_ptr<const Graph> graph, std::optional<int64_t> opVersion) {
  needs(flags, Resume, Checkpoint);
  needs(flags, CheckpointEvery, Checkpoint);
  needs(flags, ValidGraph, Valid);
  excludes(flags, StepsFlag, Epochs, "each gives the length of the run; --stop-after ends one early");

  TrainOptions options{readSession(flags, std::move(graph), opVersion)};
  options.dataFiles = flags.list(Data);
  options.validationFiles = readValidationFiles(flags);
  options.validationGraph = readGraphFile(flags, ValidGraph, opVersion);

  options.batchSize = flags.count(BatchSize, 1);
  options.dropLast = flags.isOn(DropLast);
  options.shuffle = flags.isOn(Shuffle, true);
  options.epochs = flags.count(Epochs, 0, MaxBatches).value_or(1);
  options.stopAfter = flags.count(StopAfter, 0);
  readExecution(flags, options);

  options.reportEvery = flags.count(ReportEvery, 1, MaxBatches);
  options.reportPhases = flags.isOn(PhaseTimes);
  options.checkpointDirectory = flags.path(Checkpoint);
  options.checkpointEvery = flags.count(CheckpointEvery, 1, MaxBatches);
  options.resume = flags.isOn(Resume);
  options.savePath = flags.path(Save);
  options.logPath = flags.path(Log);
  options.stepPath = flags.path(EmitStep);
  options.plotPath = flags.path(Plot);
  options.tracePath = flags.has(Profile) && flags.text(Profile).empty() ? "gradus-trace.json" : flags.text(Profile);
  return options;
}

} // namespace gradus
