#include "tools/train/TrainFlags.h"

#include "tools/common/BackendFlags.h"
#include "tools/common/Flag.h"
#include "tools/common/GraphFlags.h"
#include "tools/common/InputFlags.h"
#include "tools/common/PrecisionFlags.h"
#include "tools/common/StepFlags.h"
#include "train/StepPlan.h"

#include "llvm/ADT/StringExtras.h"

namespace gradus {
namespace {

namespace cl = llvm::cl;
using Path = Flag<std::string>;
using Count = Flag<int64_t>;

cl::opt<std::string> graphPath(cl::Positional, cl::Required, cl::desc("FILE"), cl::cat(toolOptions()));
RepeatedFlag params("params", "FILE", "The tensors to train; may repeat");
RepeatedFlag buffers("buffers", "FILE", "Tensors of the model that are not trained; may repeat");
Path init("init", "FILE", "A graph whose results, by their names, start the tensors that no file gives");

RepeatedFlag data("data", "[NAME=]FILE",
                  "Rows for the other inputs: safetensors, .npy, .npz or IDX. Repeat it, or give a glob, for shards");
Count batchSize("batch-size", "N", "Rows a batch (default: the first size in the input's type)");
Flag<bool> dropLast("drop-last", "", "Leave out an epoch's last, short batch");
Flag<bool> shuffle("shuffle", "true|false", "Take the rows in a new order each epoch (default true)", cl::init(true));
Count seed("seed", "N", "Decides the order of the rows, dropout and --init (default 0)");
Count steps("steps", "N", "The length of the run in updates, taken or skipped");
Count epochs("epochs", "N", "The length of the run in passes over the data (default 1)");
Count stopAfter("own:stop-after", "N", "Stop once N steps of the whole run are done, with the schedule unchanged");
Count hogwild("hogwild", "N", "N workers of one thread each update the parameters without locks");

RepeatedFlag valid("valid", "SET=[NAME=]FILE", "A data set to evaluate whole at each report; may repeat");
Path validGraph("valid-graph", "FILE", "The graph to evaluate (default: the training graph in evaluation mode)");

Path log("log", "FILE", "Write each report as a line of JSON");
Count reportEvery("report-every", "N", "Report every N steps and at the end (default: at each epoch's end)");
Flag<bool> phaseTimes("phase-times", "", "Add the forward, backward and update time to each report");
Path profile("profile", "FILE", "List kernels by time, and write a Chrome trace (default: gradus-trace.json)",
             cl::ValueOptional);
Path plot("plot", "FILE.svg", "Draw the loss, validation and loss-scale curves");
Path save("save", "FILE", "Write the final parameters and buffers as safetensors");
Path emitStep("emit-step", "FILE", "Write the whole step as a graph file, which --optimizer=none runs");
Path emitPtx("emit-ptx", "DIR", "With --backend=cuda, write the step's kernels as .ptx files and stop; needs no GPU");

Path checkpoint("checkpoint", "DIR", "Keep the run's whole state here, and the best for each validation set");
Count checkpointEvery("checkpoint-every", "N",
                      "Write it every N steps (default: every 10 minutes), at the end, and on SIGINT or SIGTERM");
Flag<bool> resume("resume", "", "Continue from the checkpoint, if there is one, bit for bit");
Path fork("fork", "FILE|DIR", "Start a new run from the model of this checkpoint");

constexpr size_t MaxSetName = 100;

void needs(const cl::Option &flag, const cl::Option &other) {
  if (flag.getNumOccurrences() && !other.getNumOccurrences())
    throwIf(error("--{0} has no effect without --{1}", flag.ArgStr, other.ArgStr));
}

void excludes(const cl::Option &flag, const cl::Option &other, StringRef reason) {
  if (flag.getNumOccurrences() && other.getNumOccurrences())
    throwIf(error("--{0} cannot go with --{1}: {2}", flag.ArgStr, other.ArgStr, reason));
}

const std::string &pathFrom(const Path &flag) {
  if (flag.isGiven() && flag.empty())
    throwIf(error("--{0} needs a path", flag.ArgStr));
  return flag;
}

std::shared_ptr<const Graph> graphFrom(const Path &flag) {
  return flag.isGiven() ? throwIf(loadCurrentGraph(pathFrom(flag))) : nullptr;
}

std::map<std::string, std::vector<std::string>> validationFiles() {
  std::map<std::string, std::vector<std::string>> files;
  for (StringRef text : valid) {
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

OptionValues describe(const StepOptions &options) {
  static constexpr const char *Levels[] = {"O0", "O1", "O2", "O3", "auto"};
  const MixedPrecisionOptions &precision = options.precision;
  OptionValues values = {{"--precision", precision.precision == DType::Half       ? "fp16"
                                         : precision.precision == DType::BFloat16 ? "bf16"
                                                                                  : "fp32"},
                         {"--precision-level", Levels[static_cast<size_t>(precision.level)]},
                         {"--keep-fp32", llvm::join(precision.keepFp32, " ")},
                         {"--op-version", std::to_string(opVersionFromFlags().value_or(CurrentVersion))}};
  for (const auto &[name, value] : describeAsFlags(options))
    values["--" + name] = value;
  return values;
}

void readExecution(TrainOptions &options) {
  BackendChoice backend = backendFromFlags();
  options.backendName = backend.name;
  options.backend.threads = backend.threads;
  options.backend.allowTf32 = backend.allowTf32;
  options.ptxDirectory = pathFrom(emitPtx);
  if (emitPtx.isGiven() && backend.name != "cuda")
    throwIf(error("--emit-ptx needs --backend=cuda"));
  options.backend.profile = profile.isGiven() || phaseTimes;
  options.hogwild = countFrom(hogwild, 1, MaxThreads).value_or(0);
  if (options.hogwild && options.step.microBatches > 1)
    throwIf(error("--hogwild cannot go with --accumulate: the workers would add to the same sums"));
}

} // namespace

TrainOptions trainOptionsFromFlags() {
  needs(resume, checkpoint);
  needs(checkpointEvery, checkpoint);
  needs(validGraph, valid);
  excludes(steps, epochs, "each gives the length of the run; --stop-after ends one early");

  TrainOptions options;
  options.settings = throwIf(settingsFromFlags());
  options.parameterFiles = params;
  options.bufferFiles = buffers;
  options.dataFiles = data;
  options.validationFiles = validationFiles();

  options.batchSize = countFrom(batchSize, 1);
  options.dropLast = dropLast;
  options.shuffle = shuffle;
  options.steps = countFrom(steps, 0, MaxBatches);
  options.epochs = countFrom(epochs, 0, MaxBatches).value_or(1);
  options.stopAfter = countFrom(stopAfter, 0);
  options.step = throwIf(stepOptionsFromFlags(precisionFromFlags()));
  options.step.seed = seed;
  options.stepDescription = describe(options.step);
  readExecution(options);

  options.reportEvery = countFrom(reportEvery, 1, MaxBatches);
  options.reportPhases = phaseTimes;
  options.checkpointDirectory = pathFrom(checkpoint);
  options.checkpointEvery = countFrom(checkpointEvery, 1, MaxBatches);
  options.resume = resume;
  options.forkFrom = pathFrom(fork);
  options.savePath = pathFrom(save);
  options.logPath = pathFrom(log);
  options.stepPath = pathFrom(emitStep);
  options.plotPath = pathFrom(plot);
  options.tracePath = profile.isGiven() && profile.empty() ? "gradus-trace.json" : profile.getValue();

  options.graph = throwIf(loadCurrentGraph(graphPath));
  options.initGraph = graphFrom(init);
  options.validationGraph = graphFrom(validGraph);
  return options;
}

} // namespace gradus
