#include "tools/common/Tool.h"
#include "tools/train/Console.h"
#include "tools/train/LaterRank.h"
#include "tools/train/Signals.h"

#include <fcntl.h>
#include <unistd.h>

namespace gradus {

static constexpr const char *Overview = R"(Trains the model whose loss a graph computes from one batch.

  gradus-train model.ir --params=initial.safetensors --data=train.safetensors \
    --valid=test=test.safetensors --optimizer=adamw --epochs=10 --checkpoint=run --resume --save=final.safetensors

Each input of the graph takes the tensor of its name from --params or --buffers, else rows of it from --data.
)";

static llvm::cl::opt<std::string> graphPath(llvm::cl::Positional, llvm::cl::Required, llvm::cl::desc("FILE"),
                                            llvm::cl::cat(toolOptions()));

/// Else a file that the run opens would take the number of a closed stream, and get the lines that are meant for it.
static void fillClosedStreams() {
  int descriptor = 0;
  do
    descriptor = open("/dev/null", O_RDWR);
  while (descriptor >= 0 && descriptor <= STDERR_FILENO);
  close(descriptor);
}

static void run(const CommandLine &line, const api::Host &host) {
  fillClosedStreams();
  api::Graph graph = api::Graph::load(graphPath, line.opVersion);
  Console console;
  StopOnSignal stopOnSignal(console.stopRequested);
  exitOnLostMapping();
  if (api::Outcome outcome = api::train(graph, line.options, console, host); outcome.hasTrained)
    console.summarise(outcome);
}

} // namespace gradus

int main(int argc, char **argv) {
  using namespace gradus;
  api::Host host{.ownsProcess = true};
  return deferToFirstRank([&] {
    return runTool(argc, argv, Overview, api::optionsOf(api::Task::Train),
                   [&](const CommandLine &line) { run(line, host); });
  });
}
