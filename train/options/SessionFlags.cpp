#include "train/options/SessionFlags.h"

#include "train/options/BackendFlags.h"
#include "train/options/GraphFlags.h"
#include "train/options/InputFlags.h"
#include "train/options/PrecisionFlags.h"
#include "train/options/StepFlags.h"

namespace gradus {
namespace {

constexpr Flag Params{"params", "FILE", "The tensors to train; may repeat"};
constexpr Flag Buffers{"buffers", "FILE", "Tensors of the model that are not trained; may repeat"};
constexpr Flag Tie{"tie", "ALIAS=NAME", "Make ALIAS another name for the tensor NAME; may repeat"};
constexpr Flag Init{"init", "FILE", "A graph whose results, by their names, start the tensors that no file gives"};
constexpr Flag Fork{"fork", "FILE|DIR", "Start a new run from the model of this checkpoint"};
constexpr Flag Seed{"seed", "N", "Decides the order of the rows, dropout and --init (default 0)"};

} // namespace

FlagList sessionFlags() {
  return join({{Params, Buffers, Tie, Init, Fork, Seed, StepsFlag, SetFlag, UpgradersFlag},
               stepFlags(),
               precisionFlags(),
               backendFlags()});
}

SessionOptions readSession(const Flags &flags, std::shared_ptr<const Graph> graph, std::optional<int64_t> opVersion) {
  SessionOptions options;
  options.settings = flags.pairs(SetFlag);
  options.parameterFiles = flags.list(Params);
  options.bufferFiles = flags.list(Buffers);
  options.ties = flags.pairs(Tie);
  options.forkFrom = flags.path(Fork);

  options.steps = flags.count(StepsFlag, 0, MaxBatches);
  options.step = readStep(flags, readPrecision(flags));
  options.step.seed = flags.count(Seed, INT64_MIN).value_or(0);
  options.description = {{"--op-version", std::to_string(opVersion.value_or(CurrentVersion))}};
  for (const auto &[name, value] : describe(options.step))
    options.description["--" + name] = value;

  BackendChoice backend = readBackend(flags);
  options.backendName = backend.name;
  options.backend = backend.options;

  options.graph = upgraded(std::move(graph), flags);
  options.initGraph = readGraphFile(flags, Init, opVersion);
  return options;
}

} // namespace gradus
