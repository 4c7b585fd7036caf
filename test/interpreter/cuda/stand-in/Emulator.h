#pragma once

#include <map>
#include <memory>
#include <string>

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace standin {

inline constexpr unsigned BlockThreads = 256;

struct Kernel {
  void (*entry)(void *const *arguments) = nullptr;
  size_t parameters = 0;
};

/// The kernels of a PTX text, compiled for the host from the LLVM IR in its comments.
class Module {
public:
  explicit Module(const char *ptx);
  ~Module();
  Kernel &kernel(const std::string &name) { return kernels.at(name); }

private:
  std::unique_ptr<llvm::orc::LLJIT> jit;
  std::map<std::string, Kernel> kernels;
};

/// Runs the blocks one after another, last first. Each thread runs alone until it ends or waits in a shuffle or at a
/// barrier, so what relies on an order that CUDA does not promise gives wrong results.
void runGrid(const Kernel &kernel, unsigned blocks, void *const *arguments);

} // namespace standin
