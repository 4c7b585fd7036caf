#pragma once

#include "interpreter/LazyGraph.h"

namespace gradus {

class Communicator;

/// Named tensors that stay with a backend from run to run, in whatever layout it finds best.
class State {
public:
  virtual ~State() = default;
  /// Adds a tensor, or replaces the values of one of the same type and sizes. The elements are never written through
  /// `tensor`, and the caller must not change them afterwards.
  virtual void set(StringRef name, Tensor tensor) = 0;
  /// A row-major copy.
  virtual Tensor get(StringRef name) const = 0;
  virtual bool contains(StringRef name) const = 0;
};

/// The time spent in one kernel.
struct KernelProfile {
  std::string name;
  Location location;
  StringRef scope;
  /// Arithmetic in one call, where it is a product.
  double flops = 0;
  bool isFallback = false;
  int64_t calls = 0;
  double seconds = 0;
  /// When the last call began, counted from the start of its run, and how long it took.
  double lastStart = 0;
  double lastSeconds = 0;
};

/// A compiled graph with memory of its own. Different programs may run at once, over one state too.
class Program {
public:
  virtual ~Program() = default;
  /// Runs once. `feeds` are the graph's inputs that are not in the state, in order, with exactly their types; they are
  /// only read. The results stay valid until the next run. After an error the state is as it was.
  virtual Expected<ArrayRef<Tensor>> run(ArrayRef<Tensor> feeds) = 0;

  /// How many runs may be started and not yet finished. If it is 0, there is only `run`.
  virtual unsigned queueLength() const { return 0; }
  /// `run` in two halves, so that the caller can work ahead of a device. `start` is done with `feeds` when it returns,
  /// and `finish` waits for the earliest run. After an error no run that was started later has changed the state.
  virtual Error start(ArrayRef<Tensor> /*feeds*/) { llvm_unreachable("this program has no queue"); }
  virtual Expected<ArrayRef<Tensor>> finish() { llvm_unreachable("this program has no queue"); }

  /// The host memory that the program holds for its intermediate results.
  virtual int64_t workspaceBytes() const { return 0; }

  /// Empty unless `BackendOptions::profile` is set.
  virtual std::vector<KernelProfile> profile() const = 0;
};

struct BackendOptions {
  /// 0 for every core that the process may use.
  unsigned threads = 0;
  bool profile = false;
  /// Lets kernels take subnormal floats for 0. Moments that decay reach them, and many processors then slow down.
  bool flushSubnormals = false;
  /// Lets a GPU round the operands of fp32 products and convolutions to TF32.
  bool allowTf32 = false;
  /// Carries out the graphs' collectives, and outlives the backend. Null in one process.
  Communicator *ranks = nullptr;
};

/// Owns threads and compiled code, and outlives its states and programs.
class Backend {
public:
  virtual ~Backend() = default;
  virtual std::unique_ptr<State> createState() = 0;
  /// Whether products are faster in `precision` than in fp32.
  virtual bool isNative(DType /*precision*/) const { return false; }
  /// Whether a data set's tensor of this size had better be in the state, with only the numbers of its rows fed.
  virtual bool wantsData(int64_t /*bytes*/) { return false; }
  /// Calls `work` once on each of the threads that run programs, with its index and their count.
  virtual void runOnThreads(function_ref<void(unsigned, unsigned)> work) { work(0, 1); }
  /// Takes a specialized graph, and runs the passes from `decompose` on. An input whose name is in `state` is bound to
  /// that tensor, and only such an input may be the target of a `gradus::write`. `state` outlives the program.
  virtual Expected<std::unique_ptr<Program>> compile(std::unique_ptr<Graph> graph, State &state) = 0;
  /// Whether programs stay in the cache on disk, so that a graph's key is worth computing.
  virtual bool keepsPrograms() const { return false; }
  /// `compile`, unless the cache has the program. Throws a `Diagnostic`.
  virtual std::unique_ptr<Program> findOrCompile(LazyGraph graph, State &state) {
    return throwIf(compile(std::move(graph).take(), state));
  }
};

/// Throws a `Diagnostic` at a `gradus::write` to an input that is not in `state`.
inline void requireWritesInState(const Graph &graph, const State &state) {
  for (const Node &node : graph.body().nodes())
    if (node.primitive() == Primitive::Write && !state.contains(node.input(0)->name))
      throw Diagnostic(node.location,
                       gradus::format("the graph writes to %{0}, which is read-only", node.input(0)->name));
}

/// `reference`, `cpu` or `cuda`.
Expected<std::unique_ptr<Backend>> createBackend(StringRef name, const BackendOptions &options);

} // namespace gradus
