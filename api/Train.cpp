#include "api/Boundary.h"
#include "train/OutputPaths.h"
#include "train/Trainer.h"
#include "train/options/GraphFlags.h"
#include "train/options/TrainFlags.h"

namespace gradus::api {

Outcome train(const Graph &graph, const Options &options, TrainObserver &observer, const Host &host) {
  return enter([&] {
    const Graph::Impl &contents = contentsOf(graph);
    Flags flags(options, trainFlags(), "a training");
    TrainOptions training = readTraining(flags, contents.graph, contents.opVersion);
    for (const FileRole &output : outputsOf(training))
      refuseOverwriting(output, upgraderFiles(flags));
    training.isGraphEdited = contents.isEdited;
    training.start = host.start;
    training.ownsProcess = host.ownsProcess;
    return throwIf(gradus::train(training, observer));
  });
}

} // namespace gradus::api
