#include "interpreter/cuda/Region.h"

#include "ir/Evaluate.h"

#include "llvm/Support/Process.h"

namespace gradus::cuda {

static KernelProfile describe(const Grid &grid) {
  const Stage &stage = grid.stage;
  return {.name = gradus::format("{0} {1}x{2}", nameOf(stage.kind), stage.rowCount(), stage.extent(stage.inner))};
}

static KernelProfile describe(const Product &shape) {
  return {.name = gradus::format("cuBLASLt {0}x{1}x{2}x{3}{4}{5}", shape.batch, shape.n, shape.m, shape.k,
                                 shape.hasBias ? " bias" : "", shape.hasRelu ? " relu" : ""),
          .flops = 2.0 * shape.batch * shape.m * shape.n * shape.k};
}

static KernelProfile describe(const Convolution &shape) {
  constexpr StringRef Directions[] = {"convolution", "convolution input", "convolution weight"};
  return {.name = gradus::format("cuDNN {0} {1}", Directions[shape.direction], toString(shape.weight)),
          .flops = 2.0 * product(shape.y) * product(ArrayRef(shape.weight).drop_front())};
}

static KernelProfile describe(const Attention &shape) {
  int64_t features = shape.isGradient ? 3 * shape.key[3] + 2 * shape.value[3] : shape.key[3] + shape.value[3];
  double scores = 1.0 * product(ArrayRef(shape.query).drop_back()) * shape.key[2] / (shape.isCausal ? 2 : 1);
  return {.name = gradus::format("cuDNN attention {0}{1}", shape.isGradient ? "gradient " : "", toString(shape.query)),
          .flops = 2 * scores * features};
}

static KernelProfile describe(const Exchange &shape) {
  return {.name = gradus::format("NCCL {0} {1} {2}", shape.isFinish ? "finish" : "start",
                                 shape.isGather ? "all-gather" : "all-reduce", shape.bucket)};
}

static KernelProfile describe(const Job &job) {
  KernelProfile profile =
      job.grid() ? describe(*job.grid())
                 : std::visit([](const auto &shape) { return describe(shape); }, std::get<LibraryWork>(job.work));
  profile.location = job.kernel->location;
  profile.scope = job.kernel->scope;
  return profile;
}

Region::Transfer::Transfer(Device &device, const Plan &plan)
    : pinned(std::make_shared<Owned<>>(device.driver.freePinned)),
      staged(device.allocate(plan.bytes[Buffer::Input], "a batch")), uploaded(device.driver.destroyEvent),
      finished(device.driver.destroyEvent) {
  device.driver.allocatePinned(pinned->out(), plan.bytes[Buffer::Input] + plan.bytes[Buffer::Output] + 1, 0);
  device.driver.createEvent(uploaded.out(), Driver::UntimedEvent);
  device.driver.createEvent(finished.out(), Driver::UntimedEvent);
}

Region::Region(Device &device, Plan plan, LibraryCalls &calls, Profiler *profiler)
    : device(device), layout(std::move(plan)), profiler(profiler), launches(layout.steps.size()),
      replays(!profiler && !launches.empty() && !llvm::sys::Process::GetEnv("GRADUS_NO_CUDA_GRAPH")) {
  for (auto [launch, step] : llvm::zip(launches, layout.steps)) {
    const Job &job = layout.jobs[step.front()];
    if (profiler)
      launch.profile = profiler->add(describe(job));
    if (job.grid())
      continue;
    launch.call = calls.find(std::get<LibraryWork>(job.work));
    workspaceBytes = std::max<int64_t>(workspaceBytes, launch.call->workspaceBytes);
  }
}

Region::~Region() { device.driver.synchronizeStream.attempt(device.stream); }

void Region::bind(CudaState &state, Handle module, const Ptx &ptx, Address temporary) {
  const auto &bytes = layout.bytes;
  memory = device.allocate(bytes[Buffer::Constant] + bytes[Buffer::Input] + bytes[Buffer::Output],
                           "constants, inputs and results");
  bases[Buffer::Constant] = *memory;
  bases[Buffer::Input] = bases[Buffer::Constant] + bytes[Buffer::Constant];
  bases[Buffer::Output] = bases[Buffer::Input] + bytes[Buffer::Input];
  bases[Buffer::Arena] = temporary;
  std::vector<Address> addresses;
  for (const Buffer &buffer : layout.buffers) {
    addresses.push_back(buffer.place == Buffer::Kept ? state.place(buffer.value->name)
                                                     : bases[buffer.place] + buffer.offset);
    if (buffer.place == Buffer::Constant)
      device.upload(addresses.back(), *buffer.value->constantTensor());
  }
  for (auto [launch, step] : llvm::zip(launches, layout.steps)) {
    if (!launch.call) {
      device.driver.getFunction(&launch.function, module, ptx.names.at(&step).c_str());
      launch.arguments.push_back(device.failureFlag());
    }
    for (int number : step) {
      const Job &job = layout.jobs[number];
      launch.blocks += job.grid() ? job.grid()->blocks() : 0;
      for (const Access &access : job.accesses)
        if (access.buffer >= 0)
          launch.arguments.push_back(addresses[access.buffer] + access.byteOffset);
    }
  }
}

void Region::enqueueLaunches() {
  // The reports lie last among the outputs.
  if (!layout.checks.empty()) {
    int64_t first = layout.buffers[layout.checks.front().report].offset;
    device.driver.fill(bases[Buffer::Output] + first, 0, layout.bytes[Buffer::Output] - first, device.stream);
  }
  if (profiler)
    device.synchronize();
  for (Launch &launch : launches) {
    Profiler::Timer timer(profiler, launch.profile);
    if (launch.call) {
      launch.call->enqueue(launch.arguments, bases[Buffer::Arena] + layout.bytes[Buffer::Arena]);
    } else {
      SmallVector<void *> parameters(llvm::make_pointer_range(launch.arguments));
      device.driver.launch(launch.function, launch.blocks, 1, 1, BlockThreads, 1, 1, 0, device.stream,
                           parameters.data(), nullptr);
    }
    if (profiler)
      device.synchronize();
  }
}

void Region::capture() {
  const Driver &driver = device.driver;
  Owned<> recorded(driver.destroyGraph);
  driver.beginCapture(device.stream, Driver::RelaxedCapture);
  Error failure = guarded([&] { enqueueLaunches(); });
  int status = driver.endCapture.attempt(device.stream, recorded.out());
  try {
    throwIf(std::move(failure));
    driver.endCapture.check(status);
    driver.instantiateGraph(graph.out(), recorded, 0);
  } catch (Diagnostic &cause) {
    cause.note({}, "in capturing a CUDA graph, which GRADUS_NO_CUDA_GRAPH=1 avoids");
    throw;
  }
}

void Region::start(ArrayRef<Tensor> captured) {
  const Driver &driver = device.driver;
  if (idle.empty())
    idle.push_back(std::make_unique<Transfer>(device, layout));
  Transfer &transfer = *idle.front();
  auto *host = transfer.host();
  for (auto [tensor, buffer] : llvm::zip(captured, layout.buffers))
    if (buffer.place == Buffer::Input)
      std::copy_n(tensor.data(), buffer.bytes, host + buffer.offset);

  int64_t inputBytes = layout.bytes[Buffer::Input], outputBytes = layout.bytes[Buffer::Output];
  if (inputBytes) {
    driver.upload(*transfer.staged, host, inputBytes, device.uploadStream);
    driver.recordEvent(transfer.uploaded, device.uploadStream);
    driver.streamWaitEvent(device.stream, transfer.uploaded, 0);
    driver.copy(bases[Buffer::Input], *transfer.staged, inputBytes, device.stream);
  }
  if (std::exchange(hasRun, true) && !graph && replays)
    capture();
  graph ? driver.launchGraph(graph, device.stream) : enqueueLaunches();
  if (outputBytes)
    driver.download(host + inputBytes, bases[Buffer::Output], outputBytes, device.stream);
  driver.recordEvent(transfer.finished, device.stream);
  pending.push_back(std::move(idle.front()));
  idle.pop_front();
}

std::vector<Tensor> Region::finish() {
  Transfer &transfer = *idle.emplace_back(std::move(pending.front()));
  pending.pop_front();
  device.driver.synchronizeEvent(transfer.finished);
  std::byte *outputs = transfer.host() + layout.bytes[Buffer::Input];
  for (const Plan::Check &check : layout.checks) {
    DType dtype = check.node->output()->type.dtype();
    Tensor report(isFloating(dtype) ? DType::Double : DType::Long, {2}, outputs + layout.buffers[check.report].offset,
                  transfer.pinned);
    if (!*report.dataAs<int64_t>())
      continue;
    // With several ranks the job ends here, and to wait for the queued runs would be to wait for the other ranks.
    if (!device.ranks) {
      device.clearFailure();
      device.synchronize();
      pending.clear();
    }
    throw failedCheck(*check.node, report.get(1).to(dtype));
  }
  std::vector<Tensor> results;
  for (int number : layout.results) {
    const Buffer &buffer = layout.buffers[number];
    results.emplace_back(buffer.value->type.dtype(), buffer.value->type.sizes());
    std::copy_n(outputs + buffer.offset, buffer.bytes, results.back().data());
  }
  return results;
}

} // namespace gradus::cuda
