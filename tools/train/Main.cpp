#include "tools/common/GraphFlags.h"
#include "tools/common/Tool.h"
#include "tools/train/Console.h"
#include "tools/train/Signals.h"
#include "tools/train/TrainFlags.h"
#include "train/OutputPaths.h"

#include <fcntl.h>
#include <unistd.h>

namespace gradus {

static constexpr const char *Overview = R"(Trains the model whose loss a graph computes from one batch.

  gradus-train model.ir --params=initial.safetensors --data=train.safetensors \
    --valid=test=test.safetensors --optimizer=adamw --epochs=10 --checkpoint=run --resume --save=final.safetensors

Each input of the graph takes the tensor of its name from --params or --buffers, else rows of it from --data.
)";

/// Else a file that the run opens would take the number of a closed stream, and get the lines that are meant for it.
static void fillClosedStreams() {
  int descriptor = 0;
  do
    descriptor = open("/dev/null", O_RDWR);
  while (descriptor >= 0 && descriptor <= STDERR_FILENO);
  close(descriptor);
}

static Error run(Clock::time_point start) {
  fillClosedStreams();
  TrainOptions options = trainOptionsFromFlags();
  for (const FileRole &output : outputsOf(options))
    refuseOverwriting(output, upgraderFilesFromFlags());
  options.start = start;
  options.skipsTeardown = true;
  Console console(writesToStandardOutput(options) ? STDERR_FILENO : STDOUT_FILENO);
  StopOnSignal stopOnSignal(console.stopRequested);
  exitOnLostMapping();
  Outcome outcome = throwIf(train(options, console));
  if (options.ptxDirectory.empty())
    console.summarise(outcome);
  return Error::success();
}

} // namespace gradus

int main(int argc, char **argv) {
  gradus::Clock::time_point start = gradus::Clock::now();
  return gradus::runTool(argc, argv, gradus::Overview, [&] { return gradus::run(start); });
}
