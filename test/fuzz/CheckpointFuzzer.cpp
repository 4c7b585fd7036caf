// A checkpoint, through resuming and forking the run of test/train/Inputs/version-1, and the steps that follow.

#include "include/gradus/train.hpp"
#include "test/fuzz/Fuzzing.h"
#include "train/Checkpoint.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

#include <filesystem>
#include <fstream>

namespace gradus::fuzzing {
namespace {

class Folder {
public:
  Folder() { require(!llvm::sys::fs::createUniqueDirectory("gradus-fuzz", name), "a folder is made"); }
  ~Folder() { std::filesystem::remove_all(path()); }

  std::string path() const { return name.str().str(); }

private:
  llvm::SmallString<64> name;
};

/// Gives whether the run succeeded.
bool train(api::Options options) {
  static const api::Graph Model = api::Graph::load(FROZEN_RUN "/model.ir");
  options.insert(options.end(), {{"data", FROZEN_RUN "/data.safetensors"},
                                 {"backend", "reference"},
                                 {"optimizer", "adam"},
                                 {"lr", "0.1"},
                                 {"lr-schedule", "cosine"},
                                 {"steps", "12"},
                                 {"loss-scale", "dynamic"},
                                 {"growth-interval", "4"},
                                 {"report-every", "3"},
                                 {"log", "/dev/null"},
                                 {"plot", "/dev/null"}});
  try {
    api::TrainObserver observer;
    api::train(Model, options, observer);
    return true;
  } catch (const api::Error &failure) {
    require(StringRef(failure.what()).contains("error: "), "a refusal gives its cause");
    return false;
  }
}

void fuzz(StringRef bytes) {
  Folder folder;
  std::string last = CheckpointDirectory::lastIn(folder.path());
  std::ofstream(last, std::ios::binary) << bytes.str();
  if (!succeeds([&] { readCheckpoint(last); }))
    return;
  if (bytes.size() % 7 == 0)
    train({{"fork", last}, {"stop-after", "1"}});
  else if (train({{"checkpoint", folder.path()},
                  {"resume", "true"},
                  {"valid", "v=" FROZEN_RUN "/data.safetensors"},
                  {"stop-after", "9"}}))
    require(succeeds([&] { readCheckpoint(last); }), "a resumed run's checkpoint can be read");
}

/// Changes one thing in a checkpoint and keeps its framing whole, so that the change reaches the run.
class CheckpointMutation : public Mutation {
public:
  using Mutation::Mutation;

  void apply() {
    TensorFile file;
    if (below(8) == 0 || !succeeds([&] { file = throwIf(readTensorFile(MemoryFile(text).path(), "")); }) ||
        file.tensors.empty() || file.metadata.empty())
      return changeBytes(text);
    below(2) ? changeTensor(file) : changeMetadata(file);
    MemoryFile written;
    if (succeeds([&] { throwIf(writeTensorFile(written.path(), file)); }))
      text = (*llvm::MemoryBuffer::getFile(written.path()))->getBuffer();
  }

private:
  template <class Map> auto entryOf(Map &map) { return std::next(map.begin(), below(map.size())); }

  Scalar element() {
    constexpr double Reals[] = {0, -1, 1e-45, 3e38, INFINITY, NAN};
    return below(2) ? Scalar(integer()) : Scalar(oneOf(Reals));
  }

  void changeTensor(TensorFile &file) {
    auto entry = entryOf(file.tensors);
    Tensor &tensor = entry->second = entry->second.clone();
    std::string name = entry->first;
    Ints sizes(below(3));
    switch (below(8)) {
    case 0: file.tensors.erase(entry); break;
    case 1:
      below(2) ? changeBytes(name) : void(name = "gradus.master." + name);
      file.tensors.emplace(name, tensor);
      break;
    case 2: tensor = Tensor::full(oneOf(allDTypes()), tensor.sizes(), element()); break;
    case 3:
      std::ranges::generate(sizes, [&] { return below(9); });
      tensor = Tensor::full(tensor.dtype(), sizes, element());
      break;
    default:
      if (tensor.numel() > 0)
        tensor.set(below(tensor.numel()), element());
    }
  }

  void changeMetadata(TensorFile &file) {
    std::string &record = below(8) ? file.metadata["gradus.run"] : entryOf(file.metadata)->second;
    switch (below(8)) {
    case 0: file.metadata[oneOf(file.tensors).first + (below(2) ? "" : ".1")] = oneOf(file.tensors).first; break;
    case 1:
    case 2:
    case 3: return changeNumber(record);
    default: return changeBytes(record);
    }
  }
};

} // namespace
} // namespace gradus::fuzzing

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  gradus::fuzzing::fuzz({reinterpret_cast<const char *>(data), size});
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t maxSize, unsigned seed) {
  gradus::fuzzing::CheckpointMutation mutation(data, size, seed);
  mutation.apply();
  return mutation.finish(maxSize);
}
