#include "interpreter/cpu/Region.h"

#include "interpreter/cpu/Blocking.h"
#include "interpreter/cpu/Sort.h"
#include "interpreter/cpu/Team.h"
#include "ir/Evaluate.h"

#include <cstring>

namespace gradus {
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

KernelProfile describe(const Launch &launch) {

  const Stage &stage = launch.stage;
  KernelProfile profile{.location = launch.kernel->location, .scope = launch.kernel->scope};
  int64_t columns = stage.hasColumns() ? stage.extent(stage.panels) * stage.extent(stage.vector) : 1;
  columns *= stage.extent(stage.unrolled);
  bool isProduct = stage.kind == Stage::Reduce && stage.accumulators[0].factor >= 0;
  profile.name = gradus::format("{0} {1}x{2}", isProduct ? "product" : nameOf(stage.kind), stage.rowCount(), columns);
  if (!stage.inner.empty())
    profile.name += gradus::format("x{0}", stage.extent(stage.inner));
  if (isProduct)
    profile.flops = 2.0 * stage.rowCount() * columns * stage.extent(stage.inner);
  return profile;
}

} // namespace

Region::Region(Plan planned) : plan(std::move(planned)) {
  for (const Group &group : plan.groups)
    threadCount = std::max(threadCount, group.threads());
  for (const Launch &launch : plan.launches)
    kernelScratch = std::max(kernelScratch, scratchBytes(launch.stage));
}

SmallVector<const Stage *> Region::stagesToCompile() const {
  SmallVector<const Stage *> stages;
  for (const Launch &launch : plan.launches)
    if (launch.stage.kind != Stage::Sort && !launch.isIdle())
      stages.push_back(&launch.stage);
  return stages;
}

void Region::prepare(const KernelLibrary &library, const Workspace &workspace, Profiler *timer,
                     bool flushesSubnormals) {
  memory = workspace;
  profiler = timer;
  flushes = flushesSubnormals;
  bases.clear();
  external.clear();
  for (auto [number, buffer] : llvm::enumerate(plan.buffers)) {
    bool isExternal = buffer.place == Buffer::Captured || buffer.place == Buffer::Result;
    bases.push_back(isExternal ? nullptr
                               : (buffer.place == Buffer::Arena ? memory.arena : memory.scratch) + buffer.offset);
    if (isExternal)
      external.push_back(number);
  }
  calls.resize(plan.launches.size());
  for (const Group &group : plan.groups)
    for (int number : group.launches) {
      const Launch &launch = plan.launches[number];
      const Stage &stage = launch.stage;
      Call &call = calls[number];
      call = {&stage,
              library.kernelOf(stage),
              {},
              (stage.rows.empty() ? stage.columnCount() : stage.rowCount()) / group.parts,
              stage.columnCount(),
              profiler ? profiler->add(describe(launch)) : 0};
      for (auto [slot, buffer] : llvm::zip(stage.slots, launch.buffers))
        call.pointers.push_back({buffer, slot.offset * byteSize(slot.dtype), plan.buffers[buffer].place,
                                 plan.buffers[buffer].bytes / group.parts});
    }
  if (profiler && threadCount > 1)
    waitProfile = profiler->add({.name = "wait for threads"});
}

void Region::call(const Call &call, const Group &group, unsigned thread, int64_t shareBegin, int64_t partBegin,
                  int64_t partEnd) {
  int64_t ownScratch = thread * memory.scratchPerThread;
  SmallVector<std::byte *, 32> slots;
  for (const Pointer &pointer : call.pointers) {
    // A kernel addresses a whole tensor, so its pointer is set back by the parts that the scratch does not hold.
    std::byte *&slot = slots.emplace_back(bases[pointer.buffer] + pointer.offset);
    if (pointer.place == Buffer::Chunk || pointer.place == Buffer::Share)
      slot += ownScratch - (pointer.place == Buffer::Chunk ? partBegin : shareBegin) * pointer.bytesPerPart;
  }
  std::byte *scratch = memory.scratch + ownScratch + plan.localBytes;
  int64_t begin = partBegin * call.unitsPerPart, end = partEnd * call.unitsPerPart;
  if (!call.kernel)
    return runSort(*call.stage, slots.data(), begin, end, scratch);
  if (call.stage->rows.empty())
    return call.kernel(slots.data(), 0, 1, begin, end, scratch);
  if (group.columnThreads == 1)
    return call.kernel(slots.data(), begin, end, 0, call.columnCount, scratch);
  int64_t step = call.stage->columnStep(), steps = llvm::divideCeil(call.columnCount, step);
  auto boundary = [&](unsigned share) {
    return std::min(steps * share / group.columnThreads * step, call.columnCount);
  };
  unsigned share = thread % group.columnThreads;
  call.kernel(slots.data(), begin, end, boundary(share), boundary(share + 1), scratch);
}

void Region::runGroup(const Group &group, unsigned thread) {
  unsigned share = thread / group.columnThreads;
  if (share >= group.rowThreads)
    return;
  int64_t begin = group.parts * share / group.rowThreads, end = group.parts * (share + 1) / group.rowThreads;
  for (int64_t part = begin; part < end; part += group.chunk)
    for (int launch : group.launches) {
      Profiler::Timer timer(thread == 0 ? profiler : nullptr, calls[launch].profile);
      call(calls[launch], group, thread, begin, part, std::min(part + group.chunk, end));
    }
}

const Plan::Check *Region::firstFailedCheck() const {
  for (const Plan::Check &check : plan.checks)
    if (*reinterpret_cast<const int64_t *>(bases[check.report]))
      return &check;
  return nullptr;
}

void Region::work(Team &team, unsigned thread) {
  FlushSubnormals mode(flushes);
  for (const Group &group : plan.groups) {
    if (group.needsBarrier && threadCount > 1) {
      Profiler::Timer timer(thread == 0 ? profiler : nullptr, waitProfile);
      team.barrier();
    }
    if (group.isGuarded && firstFailedCheck())
      return;
    runGroup(group, thread);
  }
}

void Region::run(Team &team, ArrayRef<Tensor> captured, ArrayRef<Tensor> results) {
  for (int number : external) {
    const Buffer &buffer = plan.buffers[number];
    // The other threads keep this array in their caches as long as it is not written.
    if (std::byte *data = (buffer.place == Buffer::Result ? results : captured)[buffer.offset].data();
        data != bases[number])
      bases[number] = data;
  }
  for (const Plan::Check &check : plan.checks)
    std::memset(bases[check.report], 0, sizeof(int64_t));
  team.run(threadCount, [&](unsigned thread) { work(team, thread); });
  if (const Plan::Check *check = firstFailedCheck()) {
    DType dtype = check->node->output()->type.dtype();
    Tensor report(isFloating(dtype) ? DType::Double : DType::Long, {2}, bases[check->report], memory.memory);
    throw failedCheck(*check->node, report.get(1).to(dtype));
  }
  for (const Plan::Copy &copy : plan.copies)
    std::memcpy(bases[copy.to], bases[copy.from], plan.buffers[copy.from].bytes);
}

} // namespace gradus
