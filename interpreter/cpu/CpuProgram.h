#pragma once

#include "interpreter/cpu/CpuBackend.h"
#include "interpreter/cpu/CpuState.h"
#include "interpreter/cpu/FlowRunner.h"
#include "interpreter/runtime/ThreadChoice.h"

namespace gradus {

/// All that compiling a graph of static sizes has decided. It holds no address, so another process can run it.
struct ProgramImage {
  StateLayouts layouts;
  std::vector<std::string> inputNames;
  WorkspaceSize size;
  MachineCode code;
  /// In the graph's order.
  std::vector<RegionImage> regions;
  FlowImage flow;
};

class CpuProgram : public Program {
public:
  /// Outlives the program.
  struct Host {
    const Machine &machine;
    const BackendOptions &options;
    Team &team;
    CpuState &state;
  };

  // Both move the state into its layouts, and throw a `Diagnostic`.
  CpuProgram(const Host &host, std::unique_ptr<Graph> fused, const StateLayouts &layouts,
             const RegionMaker &makeRegion);
  /// For one rank, and with no profile. `sources` are what the image's locations point into.
  CpuProgram(const Host &host, ProgramImage image, Sources sources);

  Expected<ArrayRef<Tensor>> run(ArrayRef<Tensor> feeds) override;
  int64_t workspaceBytes() const override { return size.bytes(); }
  std::vector<KernelProfile> profile() const override;

  /// Nothing if the data decide a size.
  std::optional<ProgramImage> image() const;

private:
  /// Comes once the state is in place, so that the check of memory counts it.
  Workspace allocateWorkspace() const;
  void bindInputs();
  Walker::Runner runnerFor(const Node &node, RegionRunner *region);
  ArrayRef<Tensor> walk(ArrayRef<Tensor> feeds);
  ArrayRef<Tensor> runFlow(ArrayRef<Tensor> feeds);

  Host host;
  /// The one or the other keeps the locations valid.
  std::unique_ptr<Graph> graph;
  Sources sources;
  std::optional<Profiler> profiler;
  std::optional<KernelLibrary> library;
  std::vector<std::unique_ptr<RegionRunner>> regions;
  WorkspaceSize size;
  std::vector<std::string> inputNames;
  std::vector<Tensor> inputs;
  SmallVector<unsigned> feedPositions;

  std::optional<FlowRunner> flow;
  std::optional<runtime::ThreadChoice> threadChoice;
  /// In their place, if the data decide a size.
  std::optional<Walker> walker;
  std::vector<Tensor> walkedResults;
};

} // namespace gradus
