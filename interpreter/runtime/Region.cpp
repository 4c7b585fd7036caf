#include "interpreter/runtime/Region.h"

namespace gradus::runtime {
namespace {

/// Makes this thread take subnormal floats for zero, until the scope ends.
class FlushSubnormals {
public:
  explicit FlushSubnormals(bool isWanted) { write(isWanted ? saved | Bits : saved); }
  ~FlushSubnormals() { write(saved); }

private:
#if defined(__x86_64__)
  static constexpr uint64_t Bits = 0x8040;
  static uint64_t read() { return __builtin_ia32_stmxcsr(); }
  static void write(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
#else
  static constexpr uint64_t Bits = 1 << 24;
  static uint64_t read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif
  uint64_t saved = read();
};

/// Stores that went past the caches are seen by other threads only after this.
void finishStores() {
#if defined(__x86_64__)
  __builtin_ia32_sfence();
#endif
}

/// Of what all threads share.
std::byte *locate(const Frame &frame, const Address &address) {
  if (address.place == Address::Arena)
    return frame.arena + address.offset;
  return (address.place == Address::Captured ? frame.captured : frame.results)[address.number] + address.offset;
}

FailedCheck firstFailedCheck(const Region &region, const Frame &frame) {
  Span<Address> reports = frame.tables[region.reports];
  for (int64_t number = 0; number < reports.size; ++number)
    if (const auto *report = reinterpret_cast<const int64_t *>(locate(frame, reports[number])); report[0])
      return {number, report[1]};
  return {};
}

void commitCopies(const Region &region, const Frame &frame) {
  for (const Copy &copy : frame.tables[region.copies])
    __builtin_memcpy(locate(frame, copy.to), locate(frame, copy.from), copy.bytes);
}

/// One thread's way through a region.
struct Worker {
  const Region &region;
  const Frame &frame;
  Stopwatch *stopwatch;
  std::byte **slots;

  /// Where the thread's share, its chunk and its step begin, in the order of `Address::Place`.
  using Starts = int64_t[3];

  void call(const Call &call, const Group &group, unsigned thread, const Starts &starts, int64_t pieces) const {
    if (call.kernel == Call::Exchange)
      return frame.exchanger->perform(call.launch);
    std::byte *own = frame.scratch + thread * frame.scratchPerThread, **slot = slots;
    // A kernel addresses a whole tensor, so its pointer is set back by the parts that the scratch does not hold.
    for (const Address &address : frame.tables[call.slots])
      *slot++ = address.place < Address::Share
                    ? locate(frame, address)
                    : own + (address.offset - starts[address.place - Address::Share] * address.bytesPerPart);
    std::byte *scratch = own + region.localBytes;
    int64_t begin = starts[2] * call.unitsPerPiece, end = begin + pieces * call.unitsPerPiece;
    if (call.sort.size)
      return runSort(frame.tables, frame.tables[call.sort][0], slots, begin, end, scratch);
    Kernel kernel = frame.kernels[call.kernel];
    if (!call.hasRows)
      return kernel(slots, 0, 1, begin, end, scratch);
    if (group.columnThreads == 1 || group.isReplicated)
      return kernel(slots, begin, end, 0, call.columnCount, scratch);
    int64_t steps = (call.columnCount + call.columnStep - 1) / call.columnStep;
    auto boundary = [&](unsigned share) {
      return min(steps * share / group.columnThreads * call.columnStep, call.columnCount);
    };
    unsigned share = thread % group.columnThreads;
    kernel(slots, begin, end, boundary(share), boundary(share + 1), scratch);
  }

  void runShare(const Group &group, unsigned thread) const {
    unsigned share = thread / group.columnThreads;
    int64_t begin = group.parts * share / group.rowThreads, end = group.parts * (share + 1) / group.rowThreads;
    for (int64_t part = begin; part < end; part += group.chunk)
      for (const Strip &strip : frame.tables[group.strips])
        for (int64_t piece = part * strip.pieces, last = min(part + group.chunk, end) * strip.pieces; piece < last;
             piece += strip.step)
          for (const Call &next : frame.tables[strip.calls]) {
            if (stopwatch)
              stopwatch->start(next.launch);
            call(next, group, thread, {begin, part, piece}, min(strip.step, last - piece));
            if (stopwatch)
              stopwatch->stop();
          }
  }

  /// Runs the groups from `first` up to a barrier. Gives the one after that, or 0 at the end.
  uint32_t runPhase(uint32_t first, unsigned index, unsigned count) const {
    FlushSubnormals mode(frame.flushesSubnormals);
    if (stopwatch && first)
      stopwatch->stop();
    Span<Group> groups = frame.tables[region.groups];
    for (uint32_t number = first; number < groups.size; ++number) {
      const Group &group = groups[number];
      if (group.needsBarrier && count > 1 && number > first) {
        if (stopwatch)
          stopwatch->start(Stopwatch::Wait);
        return number;
      }
      if (group.isGuarded && firstFailedCheck(region, frame))
        break;
      for (unsigned thread = index; thread < group.rowThreads * group.columnThreads; thread += count)
        runShare(group, thread);
      if (frame.exchanger && index == 0)
        frame.exchanger->progress();
    }
    return 0;
  }
};

} // namespace

FailedCheck run(const Region &region, const Frame &frame, Team &team, unsigned threads) {
  for (const Address &report : frame.tables[region.reports])
    *reinterpret_cast<int64_t *>(locate(frame, report)) = 0;
  threads = min(threads, region.threads);
  // On a cache line of its own, since all threads read it in every phase.
  alignas(64) auto work = [&region, &frame, threads](unsigned index, uint32_t first) {
    auto **slots = static_cast<std::byte **>(__builtin_alloca(region.maxSlots * sizeof(std::byte *)));
    uint32_t next =
        Worker{region, frame, index == 0 ? frame.stopwatch : nullptr, slots}.runPhase(first, index, threads);
    finishStores();
    return next;
  };
  team.runPhases(threads, work);
  if (FailedCheck failure = firstFailedCheck(region, frame))
    return failure;
  commitCopies(region, frame);
  return {};
}

} // namespace gradus::runtime
