#include "train/Checkpoint.h"

#include "train/files/AtomicFile.h"
#include "train/files/Json.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/xxhash.h"

#include <cmath>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

namespace gradus {
namespace {

namespace fs = llvm::sys::fs;
namespace json = llvm::json;

constexpr const char *VersionKey = "gradus.checkpoint_version";
constexpr const char *RecordKey = "gradus.run";
constexpr StringRef LastName = "last.safetensors";
constexpr StringRef BestPrefix = "best-";
constexpr StringRef Extension = ".safetensors";

json::Object toJson(const OptionValues &values) {
  json::Object object;
  for (const auto &[name, value] : values)
    object[toUtf8(name)] = toUtf8(value);
  return object;
}

std::string toJson(const RunRecord &record, const std::set<std::string> &buffers) {
  json::Array sums;
  for (double sum : record.tally.sums)
    sums.push_back(std::isfinite(sum) ? json::Value(sum) : nullptr);
  json::Object best;
  for (const auto &[set, loss] : record.best)
    best[set] = loss;
  json::Value value = json::Object{{"step", record.step},
                                   {"options", toJson(record.options)},
                                   {"circumstances", toJson(record.circumstances)},
                                   {"buffers", json::Array(llvm::map_range(buffers, toUtf8))},
                                   {"batches_since_report", record.tally.batches},
                                   {"sums_since_report", std::move(sums)},
                                   {"overflow_since_report", toUtf8(record.tally.overflowed)},
                                   {"best", std::move(best)}};
  return gradus::format("{0}", value);
}

Error fromJson(StringRef text, Checkpoint &checkpoint) {
  Expected<json::Value> value = parseJson(text);
  if (!value)
    return value.takeError();
  RunRecord &record = checkpoint.record;
  std::vector<std::string> buffers;
  std::vector<std::optional<double>> sums;
  json::Path::Root root;
  json::ObjectMapper fields(*value, root);
  if (!fields || !fields.map("step", record.step) || !fields.map("options", record.options) ||
      !fields.map("circumstances", record.circumstances) || !fields.map("buffers", buffers) ||
      !fields.map("batches_since_report", record.tally.batches) || !fields.map("sums_since_report", sums) ||
      !fields.map("overflow_since_report", record.tally.overflowed) || !fields.map("best", record.best))
    return root.getError();
  if (record.step < 0 || record.tally.batches < 0 || record.tally.batches > INT64_MAX / 2)
    return llvm::createStringError("a count is out of range");
  checkpoint.model.buffers.insert(buffers.begin(), buffers.end());
  for (std::optional<double> sum : sums)
    record.tally.sums.push_back(sum.value_or(NAN));
  return Error::success();
}

void write(const std::string &path, const RunState &state, const RunRecord &record) {
  try {
    state.saveAll(path, record.step,
                  {{VersionKey, std::to_string(CheckpointVersion)}, {RecordKey, toJson(record, state.buffers())}});
  } catch (Diagnostic &failure) {
    if (fs::exists(path))
      failure.note({}, gradus::format("the previous checkpoint, {0}, is whole and unchanged", path));
    throw;
  }
}

} // namespace

Checkpoint readCheckpoint(StringRef path, FileAccess access) {
  Checkpoint checkpoint{fs::is_directory(path) ? CheckpointDirectory::lastIn(path) : path.str()};
  TensorFile file = throwIf(readTensorFile(checkpoint.path, "", Misaligned::Copy, access));
  if (!file.metadata.contains(VersionKey))
    throwIf(error("{0} is not a checkpoint: its metadata has no {1}", checkpoint.path, VersionKey));
  if (file.metadata[VersionKey] != std::to_string(CheckpointVersion))
    throwIf(error("{0} is a checkpoint of version {1}, but this build reads version {2}", checkpoint.path,
                  file.metadata[VersionKey], CheckpointVersion));
  if (Error failure = fromJson(file.metadata[RecordKey], checkpoint))
    throwIf(error("{0}: the record of the run is damaged: {1}", checkpoint.path, llvm::toString(std::move(failure))));
  std::erase_if(file.metadata, [](const auto &entry) { return isStepState(entry.first); });
  checkpoint.model.tensors = std::move(file.tensors);
  checkpoint.model.metadata = std::move(file.metadata);
  return checkpoint;
}

std::string fingerprint(const Graph &graph) {
  std::string words;
  // The other sources are those of upgraders.
  for (const std::shared_ptr<const Source> &source : ArrayRef(graph.sources).take_front()) {
    for (StringRef line : llvm::split(source->text, '\n')) {
      bool inString = false, isEscaped = false;
      for (char next : line) {
        if (next == '#' && !inString)
          break;
        inString ^= next == '"' && !isEscaped;
        isEscaped = next == '\\' && !isEscaped;
        if (inString || !llvm::isSpace(next))
          words += next;
      }
    }
  }
  return gradus::format("#{0:x-16}", llvm::xxh3_64bits(words));
}

std::vector<std::string> differences(const OptionValues &checkpoint, const OptionValues &now) {
  // An option that the checkpoint does not know was added to the tool later.
  std::vector<std::string> sentences;
  auto spell = [](const std::string &value) { return value.empty() ? "not set" : value; };
  for (const auto &[name, value] : now)
    if (auto old = checkpoint.find(toUtf8(name)); old != checkpoint.end() && old->second != toUtf8(value))
      sentences.push_back(gradus::format("{0} was {1}, and is now {2}", name, spell(old->second), spell(value)));
  return sentences;
}

CheckpointDirectory::CheckpointDirectory(std::string path) : path(std::move(path)) {
  check(fs::create_directories(this->path));
  descriptor = open(this->path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0)
    check(llvm::errnoAsErrorCode());
  if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(descriptor);
    throwIf(error("another run is using the checkpoint directory {0}", this->path));
  }
  removeUnfinishedFiles(this->path);
}

CheckpointDirectory::~CheckpointDirectory() { close(descriptor); }

void CheckpointDirectory::check(std::error_code code) const {
  if (code)
    throwIf(error("cannot use the checkpoint directory {0}: {1}", path, code.message()));
}

std::string CheckpointDirectory::lastIn(StringRef directory) { return (directory.rtrim('/') + "/" + LastName).str(); }

bool CheckpointDirectory::hasLast(StringRef directory) { return fs::exists(lastIn(directory)); }

std::optional<std::string> CheckpointDirectory::setAside() const {
  std::vector<std::string> names;
  std::error_code code;
  for (fs::directory_iterator entry(path, code), end; !code && entry != end; entry.increment(code)) {
    StringRef name = llvm::sys::path::filename(entry->path());
    if (name == LastName || (name.starts_with(BestPrefix) && name.ends_with(Extension)))
      names.push_back(name.str());
  }
  check(code);
  if (names.empty())
    return std::nullopt;
  std::string aside;
  for (int64_t number = 1; aside.empty() || fs::exists(aside); ++number)
    aside = gradus::format("{0}/earlier-{1}", StringRef(path).rtrim('/'), number);
  check(fs::create_directory(aside));
  for (const std::string &name : names)
    check(fs::rename(path + "/" + name, aside + "/" + name));
  return aside;
}

void CheckpointDirectory::writeLast(const RunState &state, const RunRecord &record) const {
  write(lastIn(path), state, record);
}

void CheckpointDirectory::writeBest(StringRef set, const RunState &state, const RunRecord &record) const {
  write((path + "/" + BestPrefix + set + Extension).str(), state, record);
}

} // namespace gradus
