#include "test/interpreter/cuda/stand-in/Emulator.h"
#include "test/interpreter/cuda/stand-in/StandIn.h"

#include <cstring>
#include <deque>
#include <fstream>
#include <iostream>
#include <map>
#include <optional>
#include <sys/mman.h>
#include <utility>

// NOLINTBEGIN(readability-identifier-naming): NVIDIA chose the names.

using namespace standin;
using Work = std::vector<std::function<void()>>;

struct CUgraph_st {
  Work work;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUctx_st {
  CUdevice device = 0;
};

struct CUstream_st {
  std::deque<std::function<void()>> queue;
  int64_t queued = 0;
  CUgraph capture = nullptr;
  /// For a stream that has joined another's capture: how much of its work the other has waited for.
  std::optional<size_t> rejoined;

  void runUntil(int64_t count) {
    require(!capture, "nothing waits for a stream that is being captured");
    while (queued - static_cast<int64_t>(queue.size()) < count) {
      queue.front()();
      queue.pop_front();
    }
  }
};

struct CUevent_st {
  CUstream stream = nullptr;
  int64_t position = 0;
  bool isCaptured = false;
};

namespace {

constexpr size_t Page = 4096, Alignment = 256;

CUctx_st primary;
thread_local CUcontext current = nullptr;
std::map<CUdeviceptr, size_t> allocations;
std::map<const char *, size_t> pinned;
std::vector<CUstream> streams;
size_t allocated = 0;

size_t capacity() { return setting("BYTES", int64_t{4} << 30); }
size_t roundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }
void *pointerTo(CUdeviceptr address) { return reinterpret_cast<void *>(address); }

template <class Key> bool covers(const std::map<Key, size_t> &ranges, Key start, size_t bytes) {
  auto after = ranges.upper_bound(start);
  return after != ranges.begin() && start + bytes <= std::prev(after)->first + std::prev(after)->second;
}

void finishAll() {
  for (CUstream stream : streams)
    stream->runUntil(stream->queued);
}

template <class T> CUresult give(T *out, T value) {
  *out = value;
  return CUDA_SUCCESS;
}

template <class T> CUresult destroy(T *object) {
  delete object;
  return CUDA_SUCCESS;
}

CUresult queue(CUstream stream, std::function<void()> work) {
  enqueue(stream, std::move(work));
  return CUDA_SUCCESS;
}

} // namespace

void standin::require(bool holds, const char *rule) {
  if (holds)
    return;
  std::cerr << "CUDA stand-in: broken rule: " << rule << '\n';
  std::_Exit(70);
}

int64_t standin::setting(const std::string &name, int64_t otherwise) {
  const char *text = std::getenv(("CUDA_STAND_IN_" + name).c_str());
  return text ? std::stoll(text) : otherwise;
}

void standin::trace(const std::string &line) {
  if (const char *path = std::getenv("CUDA_STAND_IN_TRACE"))
    std::ofstream(path, std::ios::app) << line << '\n';
}

int standin::currentDevice() { return current->device; }

void standin::requireOnDevice(const void *address, size_t bytes, size_t alignment) {
  require(covers(allocations, reinterpret_cast<CUdeviceptr>(address), bytes), "device memory is allocated");
  require(reinterpret_cast<size_t>(address) % alignment == 0, "device memory is aligned");
}

void standin::enqueue(CUstream stream, std::function<void()> work) {
  require(current && stream, "work has a current context and a stream");
  if (stream->capture)
    return stream->capture->work.push_back(std::move(work));
  stream->queue.push_back(std::move(work));
  ++stream->queued;
}

CUresult cuGetErrorString(CUresult, const char **text) { return give(text, "the stand-in refuses"); }
CUresult cuDriverGetVersion(int *version) { return give<int>(version, setting("VERSION", CUDA_VERSION)); }
CUresult cuInit(unsigned) {
  // Makes the backend send the kernels' LLVM IR along, which is what runs here.
  setenv("GRADUS_PTX_WITH_IR", "1", 1);
  return setting("DEVICES", 1) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}
CUresult cuDeviceGetCount(int *count) { return give<int>(count, setting("DEVICES", 1)); }
CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  require(ordinal < setting("DEVICES", 1), "a device exists");
  return give(device, ordinal);
}
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
  return give<int>(value, attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? setting("MAJOR", 9) : 0);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  primary.device = device;
  return give(context, &primary);
}
CUresult cuCtxSetCurrent(CUcontext context) { return give(&current, context); }

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  *total = capacity();
  return give(free, *total - allocated);
}

/// Memory starts as NaNs, and ends at a page that cannot be touched.
CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  require(current && bytes, "an allocation has a current context and a size");
  if (allocated + bytes > capacity())
    return CUDA_ERROR_OUT_OF_MEMORY;
  size_t mapped = roundUp(bytes, Page);
  auto *start = static_cast<char *>(mmap(nullptr, mapped + Page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(start, mapped, PROT_READ | PROT_WRITE);
  std::memset(start, 0xFF, mapped);
  *address = reinterpret_cast<CUdeviceptr>(start + mapped - roundUp(bytes, Alignment));
  allocated += allocations[*address] = bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  finishAll();
  size_t bytes = allocations.at(address);
  munmap(pointerTo(address / Page * Page), roundUp(bytes, Page) + Page);
  allocated -= bytes;
  allocations.erase(address);
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned) {
  return give<void *>(address, const_cast<char *>(pinned.emplace(new char[bytes], bytes).first->first));
}

CUresult cuMemFreeHost(void *address) {
  finishAll();
  require(pinned.erase(static_cast<char *>(address)), "only pinned memory is freed as such");
  delete[] static_cast<char *>(address);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  requireOnDevice(pointerTo(to), bytes);
  trace(covers(pinned, static_cast<const char *>(from), bytes) ? "upload pinned" : "upload");
  return queue(stream, [=] { std::memcpy(pointerTo(to), from, bytes); });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  requireOnDevice(pointerTo(from), bytes);
  return queue(stream, [=] { std::memcpy(to, pointerTo(from), bytes); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  requireOnDevice(pointerTo(to), bytes);
  requireOnDevice(pointerTo(from), bytes);
  return queue(stream, [=] { std::memcpy(pointerTo(to), pointerTo(from), bytes); });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  requireOnDevice(pointerTo(to), bytes);
  return queue(stream, [=] { std::memset(pointerTo(to), value, bytes); });
}

CUresult cuStreamCreate(CUstream *stream, unsigned) { return give(stream, streams.emplace_back(new CUstream_st)); }
CUresult cuStreamDestroy(CUstream stream) {
  finishAll();
  std::erase(streams, stream);
  return destroy(stream);
}
CUresult cuStreamSynchronize(CUstream stream) {
  trace("wait for stream");
  stream->runUntil(stream->queued);
  return CUDA_SUCCESS;
}
/// What a stream does after it has joined a capture enters the graph only where the origin waits for it.
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  if (CUstream other = event->stream; event->isCaptured) {
    require(other->capture && (stream->capture || !other->rejoined), "a captured event is waited for in its capture");
    if (!stream->capture) {
      stream->capture = new CUgraph_st;
      stream->rejoined = 0;
    }
    while (other->rejoined && *other->rejoined < event->position)
      enqueue(stream, other->capture->work[(*other->rejoined)++]);
    return CUDA_SUCCESS;
  }
  require(!stream->capture, "a capture waits for no event from outside it");
  return queue(stream, [recorded = *event] { recorded.stream->runUntil(recorded.position); });
}

CUresult cuEventCreate(CUevent *event, unsigned) { return give(event, new CUevent_st); }
CUresult cuEventDestroy(CUevent event) { return destroy(event); }
CUresult cuEventRecord(CUevent event, CUstream stream) {
  if (stream->capture)
    return give(event, {stream, std::ssize(stream->capture->work), true});
  return give(event, {stream, stream->queued});
}
CUresult cuEventSynchronize(CUevent event) {
  trace(event->position == event->stream->queued ? "wait for the last run" : "wait for an earlier run");
  event->stream->runUntil(event->position);
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned, CUjit_option *, void **) {
  if (const char *folder = std::getenv("CUDA_STAND_IN_PTX")) {
    std::string text(static_cast<const char *>(image));
    std::ofstream(std::string(folder) + "/" + std::to_string(std::hash<std::string>()(text)) + ".ptx") << text;
  }
  return give(module, reinterpret_cast<CUmodule>(new Module(static_cast<const char *>(image))));
}
CUresult cuModuleUnload(CUmodule module) {
  finishAll();
  return destroy(reinterpret_cast<Module *>(module));
}
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  return give(function, reinterpret_cast<CUfunction>(&reinterpret_cast<Module *>(module)->kernel(name)));
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned gridY, unsigned gridZ, unsigned threads,
                        unsigned blockY, unsigned blockZ, unsigned, CUstream stream, void **parameters, void **) {
  const Kernel &kernel = *reinterpret_cast<Kernel *>(function);
  require(blocks > 0 && blocks <= INT32_MAX && gridY * gridZ * blockY * blockZ == 1 && threads == BlockThreads,
          "a launch is within the limits of the device and the kernel");
  require(kernel.parameters * sizeof(void *) <= 4096, "parameters fill at most 4 KiB");
  std::vector<void *> arguments;
  for (size_t index = 0; index < kernel.parameters; ++index)
    arguments.push_back(*static_cast<void **>(parameters[index]));
  trace("kernel of " + std::to_string(arguments.size()) + " pointers");
  return queue(stream, [=, &kernel] { runGrid(kernel, blocks, arguments.data()); });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  trace("capture");
  return give(&stream->capture, new CUgraph_st);
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  for (CUstream other : streams)
    if (std::optional<size_t> rejoined = std::exchange(other->rejoined, std::nullopt)) {
      require(*rejoined == other->capture->work.size(), "every stream has rejoined the capture's origin");
      destroy(std::exchange(other->capture, nullptr));
    }
  return give(graph, std::exchange(stream->capture, nullptr));
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long) {
  return give(executable, new CUgraphExec_st{*graph});
}
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  trace("graph");
  for (const auto &work : executable->work)
    enqueue(stream, work);
  return CUDA_SUCCESS;
}
CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec executable) { return destroy(executable); }

// NOLINTEND(readability-identifier-naming)
