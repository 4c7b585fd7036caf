#pragma once

#include "ir/DType.h"

namespace gradus {

/// The part of Open MPI that Gradus calls. The library is loaded at run time and stays, so neither building nor one
/// process needs it. Its handles are pointers, and a call that fails ends the job.
struct Mpi {
  using Handle = void *;

  struct Status {
    int source;
    int tag;
    int error;
    int cancelled;
    size_t count;
  };

  static constexpr int AnySource = -1, ThreadFunneled = 1, SharedMemory = 0;
  static void *inPlace() { return reinterpret_cast<void *>(1); } // NOLINT(performance-no-int-to-ptr)

  /// Throws a `Diagnostic`.
  Mpi();

  Handle typeOf(DType dtype) const {
    return dtype == DType::Float ? float32 : dtype == DType::Double ? float64 : int64;
  }

  Handle world, noInfo, sum, byte, float32, float64, int64;

  int (*initThread)(int *argc, char ***argv, int required, int *provided);
  int (*finalize)();
  int (*commRank)(Handle comm, int *rank);
  int (*commSize)(Handle comm, int *size);
  int (*commSplitType)(Handle comm, int type, int key, Handle info, Handle *result);
  int (*allreduce)(const void *from, void *to, int count, Handle type, Handle op, Handle comm);
  int (*iallreduce)(const void *from, void *to, int count, Handle type, Handle op, Handle comm, Handle *request);
  int (*iallgather)(const void *from, int count, Handle type, void *to, int toCount, Handle toType, Handle comm,
                    Handle *request);
  int (*isend)(const void *from, int count, Handle type, int destination, int tag, Handle comm, Handle *request);
  int (*iprobe)(int source, int tag, Handle comm, int *flag, Status *status);
  int (*recv)(void *to, int count, Handle type, int source, int tag, Handle comm, Status *status);
  int (*getCount)(const Status *status, Handle type, int *count);
  int (*testall)(int count, Handle *requests, int *flag, Status *statuses);
};

} // namespace gradus
