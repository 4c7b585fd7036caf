#pragma once

#include "ir/Primitives.h"

#include <functional>

namespace gradus::bench {

/// What one run does, in the unit that bounds its speed. Bytes count each element that must move once.
struct Work {
  double flops = 0;
  double bytes = 0;
};

/// Prepares what a row needs, and returns one run of it. Either may throw, which fails the row.
using Setup = std::function<std::function<void()>()>;

void addRow(const std::string &name, Work work, Setup setup);

/// A graph under construction, and random tensors for its inputs.
class Sketch {
public:
  Val feed(ArrayRef<int64_t> sizes);
  /// A feed of indices below `limit`.
  Val indices(ArrayRef<int64_t> sizes, int64_t limit);
  /// A tensor of the state, whose layout the backend chooses.
  Val weight(ArrayRef<int64_t> sizes);

  Val call(StringRef name, ArrayRef<Arg> args) { return builder.call(name, args); }
  Arg apply(StringRef name, ArrayRef<Arg> args) { return builder.apply(name, args); }
  /// The gradients in some inputs of `y`, whose own gradient is a further feed. Call it at most once.
  Vals gradients(Val y, const Vals &inputs);

  void give(Val result);
  void write(Val weight, Val value);

  /// Compiles for the CPU backend, and returns one run.
  std::function<void()> compile() &&;

private:
  Val input(Tensor tensor, bool inState);

  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  Builder builder{graph->body()};
  std::vector<Tensor> feeds;
  std::vector<std::pair<std::string, Tensor>> weights;
};

Val channelsLast(Val image);
Val channelsFirst(Val image);
/// Values of a size that neither overflows nor decays in a recurrent layer.
void fillRandomly(llvm::MutableArrayRef<float> values);

/// Adds the row `name/gradus`.
void addGraph(const std::string &name, Work work, const std::function<void(Sketch &)> &draw);

void addPeakRow();
void addArithmeticRows();
void addMemoryRows();
void addOneDnnRows();

} // namespace gradus::bench
