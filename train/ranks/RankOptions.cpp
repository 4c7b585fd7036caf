#include "train/ranks/RankOptions.h"

#include "llvm/Support/xxhash.h"

namespace gradus {

TrainOptions optionsOfRank(TrainOptions options, Ranks &ranks) {
  if (options.hogwild)
    throwIf(error("--hogwild needs memory that all workers share, so it cannot be used with {0} ranks", ranks.size()));
  if (!options.ptxDirectory.empty())
    throwIf(error("--emit-ptx takes no step, so run it as one process"));
  options.backend.ranks = &ranks;
  if (!options.backend.threads)
    options.backend.threads = ranks.cores();
  if (ranks.leads())
    return options;
  options.savePath = options.logPath = options.stepPath = options.plotPath = options.tracePath = "";
  return options;
}

uint64_t fingerprint(const Model &model) {
  std::string hashes;
  for (const auto &[name, tensor] : model.tensors)
    hashes +=
        gradus::format("{0} {1} ", name, llvm::xxh3_64bits(ArrayRef(tensor.dataAs<uint8_t>(), tensor.byteCount())));
  return llvm::xxh3_64bits(hashes);
}

void requireOneRun(Ranks &ranks, const TrainOptions &options, const RunRecord &record, uint64_t model) {
  auto require = [&](StringRef subject, const std::string &value) {
    if (std::optional<int64_t> other = ranks.firstToDiffer(llvm::xxh3_64bits(value)))
      throw Diagnostic({}, gradus::format("ranks 0 and {0} differ in {1}", *other, subject))
          .note({}, "all ranks need the same command and the same files, the checkpoint directory among them");
  };
  require("the step that they start from", std::to_string(record.step));
  require("their parameters or buffers", std::to_string(model));
  std::string described;
  for (const auto &[name, value] : llvm::concat<const OptionValues::value_type>(record.options, record.circumstances))
    if (name != "--threads")
      described += gradus::format("{0}={1}\n", name, value);
  for (std::optional<int64_t> count :
       {options.steps, std::optional(options.epochs), options.stopAfter, options.reportEvery, options.checkpointEvery})
    described += gradus::format("{0}\n", count.value_or(-1));
  require("their graph, data or options", described);
}

} // namespace gradus
