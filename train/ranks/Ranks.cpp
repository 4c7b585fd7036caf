#include "train/ranks/Ranks.h"

#include "interpreter/runtime/Cores.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Process.h"

#include <climits>
#include <thread>

namespace gradus {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr int FailureTag = 1;

int64_t numberIn(StringRef variable) {
  int64_t number = 0;
  return llvm::to_integer(llvm::sys::Process::GetEnv(variable).value_or(""), number) ? number : 0;
}

constexpr size_t FieldsOfMessage = 5;

std::string encode(const Diagnostic &failure) {
  std::vector<std::string> fields;
  for (const auto &[text, file, lineText, line, column] : failure.messages())
    fields.insert(fields.end(), {text, file, lineText, std::to_string(line), std::to_string(column)});
  for (std::string &field : fields)
    std::erase(field, '\0');
  return llvm::join(fields, StringRef("", 1));
}

Diagnostic decode(StringRef text) {
  SmallVector<StringRef> all;
  text.split(all, '\0');
  std::optional<Diagnostic> failure;
  for (ArrayRef fields = all; !fields.empty(); fields = fields.drop_front(FieldsOfMessage)) {
    Location place;
    llvm::to_integer(fields[3], place.line);
    llvm::to_integer(fields[4], place.column);
    Source source{fields[1].str(), std::string(std::max(place.line, 1U) - 1, '\n') + fields[2].str()};
    place.source = source.name.empty() ? nullptr : &source;
    failure ? failure->note(place, fields[0].str()) : failure.emplace(place, fields[0].str());
  }
  return *failure;
}

} // namespace

std::unique_ptr<Ranks> Ranks::join() {
  int64_t launched = numberIn("OMPI_COMM_WORLD_SIZE"), foreign = numberIn("PMI_SIZE");
  // Slurm starts Open MPI's ranks through PMIx, with no `mpirun`.
  if (launched == 1 || (launched == 0 && foreign < 2 && !llvm::sys::Process::GetEnv("PMIX_RANK")))
    return nullptr;
  if (launched == 0 && foreign > 1)
    throwIf(error("this is one of {0} ranks, but not of Open MPI's mpirun, which is the one that Gradus works with",
                  foreign));
  std::unique_ptr<Ranks> ranks(new Ranks());
  if (launched > 1 && ranks->count != launched)
    throwIf(error("mpirun started {0} ranks, but the MPI library sees {1}", launched, ranks->count));
  return ranks;
}

Ranks::Ranks() {
  int provided = 0;
  mpi.initThread(nullptr, nullptr, Mpi::ThreadFunneled, &provided);
  mpi.commRank(mpi.world, &ownRank);
  mpi.commSize(mpi.world, &count);
  shareCores();
}

void Ranks::shareCores() {
  Mpi::Handle machine = nullptr;
  int neighbours = 1;
  mpi.commSplitType(mpi.world, Mpi::SharedMemory, ownRank, mpi.noInfo, &machine);
  mpi.commRank(machine, &ownLocalRank);
  mpi.commSize(machine, &neighbours);

  runtime::CoreSet own = runtime::CoreSet::allowed();
  std::vector<double> claims(runtime::CoreSet::Capacity);
  for (auto [core, claim] : llvm::enumerate(claims))
    claim = own.contains(core) ? 1 : 0;
  mpi.allreduce(Mpi::inPlace(), claims.data(), runtime::CoreSet::Capacity, mpi.float64, mpi.sum, machine);
  // A core counts for each of the ranks that may run on it in equal parts, and so does the control group's quota.
  double share = 1e-6;
  for (auto [core, claim] : llvm::enumerate(claims))
    share += own.contains(core) ? 1 / claim : 0;
  ownCores = std::max(std::min(static_cast<unsigned>(share), runtime::coreQuota() / neighbours), 1U);
}

Error Ranks::leave(Error outcome) {
  if (!outcome)
    outcome = guarded([&] { any(false); });
  if (!outcome) {
    mpi.finalize();
    return Error::success();
  }
  // The notes that a forwarded failure gathered on its way out are about the wrong rank.
  if (failure) {
    llvm::consumeError(std::move(outcome));
    outcome = llvm::make_error<Diagnostic>(*failure);
  }
  return llvm::handleErrors(std::move(outcome), [&](Diagnostic &own) -> Error {
    if (!leads())
      sendFailure(own.note({}, gradus::format("on rank {0} of {1}", ownRank, count)));
    return llvm::make_error<Diagnostic>(own);
  });
}

void Ranks::sendFailure(const Diagnostic &own) {
  sentFailure = encode(own);
  Pending pending(1);
  mpi.isend(sentFailure.data(), sentFailure.size(), mpi.byte, 0, FailureTag, mpi.world, pending.data());
  for (Clock::time_point end = Clock::now() + 2s; !isDone(pending) && Clock::now() < end;)
    std::this_thread::sleep_for(1ms);
}

void Ranks::receiveFailure() {
  int isThere = 0, bytes = 0;
  Mpi::Status status{};
  mpi.iprobe(Mpi::AnySource, FailureTag, mpi.world, &isThere, &status);
  if (!isThere)
    return;
  mpi.getCount(&status, mpi.byte, &bytes);
  std::string text(bytes, '\0');
  mpi.recv(text.data(), bytes, mpi.byte, status.source, FailureTag, mpi.world, &status);
  failure = decode(text);
}

void Ranks::requireIntact() const {
  if (failure)
    throw Diagnostic(*failure);
}

bool Ranks::anyEarlier(bool wish) {
  finish(vote);
  requireIntact();
  bool held = std::exchange(votes, wish) > 0;
  vote = startSum(reinterpret_cast<std::byte *>(&votes), DType::Long, 1);
  return held;
}

bool Ranks::any(bool wish) {
  anyEarlier(wish);
  finish(vote);
  requireIntact();
  return std::exchange(votes, 0) > 0;
}

Communicator::Pending Ranks::startSum(std::byte *elements, DType dtype, int64_t elementCount) {
  constexpr int64_t MaxCount = 1 << 27;
  Pending pending;
  for (int64_t first = 0; first < elementCount && !failure; first += MaxCount)
    mpi.iallreduce(Mpi::inPlace(), elements + first * byteSize(dtype), std::min(elementCount - first, MaxCount),
                   mpi.typeOf(dtype), mpi.sum, mpi.world, &pending.emplace_back());
  return pending;
}

Communicator::Pending Ranks::startGather(const std::byte *own, std::byte *all, int64_t bytes) {
  if (bytes > INT_MAX)
    failure.emplace(Location(),
                    gradus::format("a rank would send all others {0} bytes at once, and the limit is 2 GiB", bytes));
  Pending pending;
  if (!failure && bytes > 0)
    mpi.iallgather(own, bytes, mpi.byte, all, bytes, mpi.byte, mpi.world, &pending.emplace_back());
  return pending;
}

void Ranks::progress() {
  // A probe drives all of Open MPI's transfers.
  int isThere = 0;
  if (!failure)
    mpi.iprobe(Mpi::AnySource, FailureTag, mpi.world, &isThere, nullptr);
}

bool Ranks::isDone(Pending &pending) const {
  int done = 0;
  mpi.testall(pending.size(), pending.data(), &done, nullptr);
  return done;
}

void Ranks::finish(Pending &pending) {
  // Only a long wait can be for a rank that has failed, or that writes a file.
  constexpr auto Spinning = 20us, Yielding = 300'000us;
  for (Clock::time_point start = Clock::now(); !failure && !pending.empty() && !isDone(pending);) {
    if (Clock::duration waited = Clock::now() - start; waited > Yielding) {
      receiveFailure();
      std::this_thread::sleep_for(20us);
    } else if (waited > Spinning) {
      std::this_thread::yield();
    }
  }
  pending.clear();
}

} // namespace gradus
