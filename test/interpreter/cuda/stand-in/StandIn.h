#pragma once

#include <cuda.h>
#include <library_types.h>

#include <functional>
#include <string>

// Host stand-ins for the driver, cuBLASLt and cuDNN, compiled against NVIDIA's headers. Work waits in its stream until
// the host waits for it, so a missing wait gives wrong results. A call that breaks a documented rule ends the process.

namespace standin {

void require(bool holds, const char *rule);
/// The value of `CUDA_STAND_IN_<name>`, by which tests choose the machine.
int64_t setting(const std::string &name, int64_t otherwise);
/// Appends a line to the file that `CUDA_STAND_IN_TRACE` names.
void trace(const std::string &line);

/// The one whose context this thread has.
int currentDevice();
/// Requires that the bytes lie in one allocation on the device.
void requireOnDevice(const void *address, size_t bytes, size_t alignment = 1);
void enqueue(CUstream stream, std::function<void()> work);

size_t byteSize(cudaDataType type);
double load(const void *base, int64_t index, cudaDataType type);
void store(void *base, int64_t index, cudaDataType type, double value);

} // namespace standin
