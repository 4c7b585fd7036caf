#include "tools/common/Tool.h"
#include "tools/train/Console.h"
#include "tools/train/Signals.h"
#include "tools/train/TrainFlags.h"
#include "train/OutputPaths.h"

#include <unistd.h>

namespace gradus {

static constexpr const char *Overview = R"(Trains the model whose loss a graph computes from one batch.

  gradus-train model.ir --params=initial.safetensors --data=train.safetensors \
    --valid=test=test.safetensors --optimizer=adamw --epochs=10 --checkpoint=run --resume --save=final.safetensors

Each input of the graph takes the tensor of its name from --params or --buffers, else rows of it from --data.
)";

static Error run(Clock::time_point start) {
  TrainOptions options = trainOptionsFromFlags();
  options.start = start;
  Console console(writesToStandardOutput(options) ? STDERR_FILENO : STDOUT_FILENO);
  StopOnSignal stopOnSignal(console.stopRequested);
  exitOnLostMapping();
  console.summarise(throwIf(train(options, console)));
  return Error::success();
}

} // namespace gradus

int main(int argc, char **argv) {
  gradus::Clock::time_point start = gradus::Clock::now();
  return gradus::runTool(argc, argv, gradus::Overview, [&] { return gradus::run(start); });
}
