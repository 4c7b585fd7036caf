#include "passes/kernels/Messages.h"

#include "llvm/Support/xxhash.h"

namespace gradus {

static const Value &sentBy(const Node &kernel) { return *collectiveOf(kernel)->input(0); }

static int64_t bytesOf(const Value &value, const Layout &layout) {
  return layout.span(value.type.sizes()) * byteSize(value.type.dtype());
}

void Messages::addBuffers(llvm::DenseMap<const Value *, Layout> &layouts) {
  auto add = [&](const Value &value, const Layout &layout, int64_t offset) {
    plan.bufferOf[&value] = plan.buffers.size();
    plan.buffers.push_back({Buffer::Arena, offset, bytesOf(value, layout), /*isInMessage=*/true});
    layouts[&value] = layout;
  };
  Ints format;
  for (const Bucket &bucket : buckets) {
    Plan::Exchange exchange{bucket.isGather, bucket.dtype, /*sent=*/bytes, /*received=*/bytes};
    for (const Node *kernel : bucket.kernels) {
      const Value &sent = sentBy(*kernel);
      add(sent, {stridesOf(sent)}, bytes);
      bytes += llvm::alignTo(plan.buffers.back().bytes, CacheLine);
      format.append(stridesOf(sent));
      format.push_back(bytes);
    }
    exchange.bytes = bytes - exchange.sent;
    if (bucket.isGather)
      exchange.received = std::exchange(bytes, bytes + exchange.bytes * bucket.ranks);
    for (const Node *kernel : bucket.kernels) {
      const Value &sent = sentBy(*kernel);
      Layout layout{stridesOf(sent)};
      if (bucket.isGather)
        layout.strides[0] = exchange.bytes / byteSize(sent.type.dtype());
      add(*kernel->output(), layout, plan.buffers[plan.bufferOf[&sent]].offset - exchange.sent + exchange.received);
    }
    plan.exchanges.push_back(exchange);
  }
  plan.messageFormat = llvm::xxh3_64bits({reinterpret_cast<const uint8_t *>(format.data()), format.size_in_bytes()});
}

void Messages::addLaunch(size_t bucket, bool isFinish) {
  Launch launch{.kernel = buckets[bucket].kernels.back(), .exchange = static_cast<int>(bucket), .isFinish = isFinish};
  for (const Node *kernel : buckets[bucket].kernels) {
    const Value &value = isFinish ? *kernel->output() : sentBy(*kernel);
    launch.stage.slots.push_back({.value = &value, .dtype = value.type.dtype(), .isWritten = isFinish});
  }
  plan.launches.push_back(std::move(launch));
}

bool Messages::addLaunches(const Node &kernel) {
  for (auto [bucket, isFinish] : events.lookup(&kernel))
    addLaunch(bucket, isFinish);
  return collectiveOf(kernel);
}

void Messages::order(function_ref<void(int, int)> depend) const {
  SmallVector<int> starts;
  for (auto [number, launch] : llvm::enumerate(plan.launches)) {
    if (launch.exchange < 0)
      continue;
    if (!starts.empty())
      depend(number, launch.isFinish ? starts[launch.exchange] : starts.back());
    if (!launch.isFinish)
      starts.push_back(number);
  }
}

void Messages::appendToArena() {
  for (Buffer &buffer : plan.buffers)
    if (buffer.isInMessage)
      buffer.offset += plan.arenaBytes;
  for (Plan::Exchange &exchange : plan.exchanges) {
    exchange.sent += plan.arenaBytes;
    exchange.received += plan.arenaBytes;
  }
  plan.arenaBytes += bytes;
}

} // namespace gradus
