#include "train/ranks/Mpi.h"

#include "ir/Diagnostic.h"

#include "llvm/Support/Process.h"

#include <dlfcn.h>

namespace gradus {

Mpi::Mpi() {
  std::string path = llvm::sys::Process::GetEnv("GRADUS_MPI_LIBRARY").value_or("libmpi.so.40");
  // Open MPI's own plug-ins look for its symbols.
  void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  auto load = [&]<class T>(T &target, const char *name) {
    target = reinterpret_cast<T>(library ? dlsym(library, name) : nullptr);
    if (!target)
      throw Diagnostic({},
                       gradus::format("this is one of several ranks, but Open MPI cannot be loaded: {0}", dlerror()))
          .note({}, "GRADUS_MPI_LIBRARY gives the path of its libmpi.so");
  };
  load(world, "ompi_mpi_comm_world");
  load(noInfo, "ompi_mpi_info_null");
  load(sum, "ompi_mpi_op_sum");
  load(byte, "ompi_mpi_byte");
  load(float32, "ompi_mpi_float");
  load(float64, "ompi_mpi_double");
  load(int64, "ompi_mpi_int64_t");
  load(initThread, "MPI_Init_thread");
  load(finalize, "MPI_Finalize");
  load(commRank, "MPI_Comm_rank");
  load(commSize, "MPI_Comm_size");
  load(commSplitType, "MPI_Comm_split_type");
  load(allreduce, "MPI_Allreduce");
  load(iallreduce, "MPI_Iallreduce");
  load(iallgather, "MPI_Iallgather");
  load(isend, "MPI_Isend");
  load(iprobe, "MPI_Iprobe");
  load(recv, "MPI_Recv");
  load(getCount, "MPI_Get_count");
  load(testall, "MPI_Testall");
}

} // namespace gradus
