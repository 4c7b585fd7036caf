#include "test/random/GuardedRegion.h"

#include "interpreter/cpu/Blocking.h"
#include "interpreter/cpu/Region.h"

#include "llvm/ADT/ScopeExit.h"

namespace gradus::test {
namespace {

thread_local std::optional<Edge> guardedEdge; // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

bool isExternal(const Buffer &buffer) { return buffer.place == Buffer::Captured || buffer.place == Buffer::Result; }
bool isPerThread(const Buffer &buffer) { return buffer.place >= Buffer::Share; }

class GuardedRegion : public Region {
public:
  explicit GuardedRegion(Plan planned)
      : Region(std::move(planned)), usualBuffers(plan.buffers), usualLocalBytes(plan.localBytes),
        isWritten(plan.buffers.size()) {
    for (const Launch &launch : plan.launches)
      for (auto [slot, buffer] : llvm::zip(launch.stage.slots, launch.buffers))
        isWritten[buffer] = isWritten[buffer] || slot.isWritten;
    for (const Plan::Copy &copy : plan.copies)
      isWritten[copy.to] = true;
    reserve(size);
  }

  void prepare(const KernelLibrary &library, const Workspace &workspace, Profiler *profiler, bool flushes) override {
    usualWorkspace = workspace;
    moveTo = [=, this, &library](const Workspace &memory) { Region::prepare(library, memory, profiler, flushes); };
    moveTo(usualWorkspace);
  }

  void run(Team &team, unsigned threads, ArrayRef<std::byte *> captured, ArrayRef<std::byte *> results) override {
    if (!guardedEdge)
      return Region::run(team, threads, captured, results);
    if (!zones || edge != *guardedEdge)
      makeZones(*guardedEdge);
    zones->poison();
    moveToZones();
    auto moveBack = llvm::make_scope_exit([&] {
      plan.buffers = usualBuffers;
      plan.localBytes = usualLocalBytes;
      moveTo(usualWorkspace);
    });
    runOnCopies(team, threads, captured, results);
    if (!zones->areMarginsPoisoned())
      throw Diagnostic({}, "a kernel writes beside a buffer");
  }

private:
  /// First the buffers that the threads share; then for each thread its own, and its tiles' scratch.
  void makeZones(Edge wanted) {
    Ints sizes, own;
    for (const Buffer &buffer : plan.buffers)
      (isPerThread(buffer) ? own : sizes).push_back(isExternal(buffer) ? buffer.bytes : buffer.heldBytes);
    own.push_back(0);
    for (const Launch &launch : plan.launches)
      own.back() = std::max(own.back(), scratchBytes(launch.stage));
    sharedCount = sizes.size();
    for (unsigned thread = 0; thread < size.threads; ++thread)
      sizes.append(own);
    zones.emplace(sizes, CacheLine, edge = wanted);
  }

  void moveToZones() {
    std::byte *origin = zones->buffer(0);
    size_t nextShared = 0, nextOwn = sharedCount;
    places.clear();
    for (Buffer &buffer : plan.buffers) {
      places.push_back(zones->buffer(isPerThread(buffer) ? nextOwn++ : nextShared++));
      if (!isExternal(buffer))
        buffer.offset = places.back() - origin;
    }
    plan.localBytes = zones->buffer(nextOwn++) - origin;
    int64_t betweenThreads = size.threads > 1 ? zones->buffer(nextOwn) - zones->buffer(sharedCount) : 0;
    moveTo({usualWorkspace.memory, origin, origin, betweenThreads});
  }

  void runOnCopies(Team &team, unsigned threads, ArrayRef<std::byte *> captured, ArrayRef<std::byte *> results) {
    std::vector<std::byte *> capturedCopies(captured), resultCopies(results);
    for (auto [buffer, place] : llvm::zip(plan.buffers, places))
      if (buffer.place == Buffer::Captured)
        std::copy_n(captured[buffer.offset], buffer.bytes, capturedCopies[buffer.offset] = place);
      else if (buffer.place == Buffer::Result)
        resultCopies[buffer.offset] = place;
    // After a failed check too, the state must be as the kernels have left it.
    Error failure = guarded([&] { Region::run(team, threads, capturedCopies, resultCopies); });
    bool changesInput = false;
    for (auto [number, buffer, place] : llvm::enumerate(plan.buffers, places))
      if (buffer.place == Buffer::Captured && !isWritten[number])
        changesInput |= !std::equal(place, place + buffer.bytes, captured[buffer.offset]);
      else if (isExternal(buffer))
        std::copy_n(place, buffer.bytes, (buffer.place == Buffer::Result ? results : captured)[buffer.offset]);
    throwIf(std::move(failure));
    if (changesInput)
      throw Diagnostic({}, "a kernel writes to a buffer that it should only read");
  }

  std::vector<Buffer> usualBuffers;
  int64_t usualLocalBytes;
  Workspace usualWorkspace;
  WorkspaceSize size;
  std::vector<bool> isWritten;
  std::function<void(const Workspace &)> moveTo;
  Edge edge = Edge::End;
  std::optional<GuardedMemory> zones;
  size_t sharedCount = 0;
  std::vector<std::byte *> places; ///< Of each buffer, for the first thread.
};

} // namespace

std::unique_ptr<Region> makeGuardedRegion(Plan plan) { return std::make_unique<GuardedRegion>(std::move(plan)); }

GuardBuffers::GuardBuffers(Edge edge) { guardedEdge = edge; }
GuardBuffers::~GuardBuffers() { guardedEdge.reset(); }

} // namespace gradus::test
