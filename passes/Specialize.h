#pragma once

#include "ir/Operator.h"

#include "llvm/ADT/StringMap.h"

namespace gradus {

/// The input that random operators draw from: a 0-d `Long`. `specialize` adds it to a graph that has any. It is the
/// seed in `gradus-run`; a training step derives it from the seed, the step and the micro-batch.
inline constexpr StringRef RandomKeyName = "gradus.random_key";

/// The elements of inputs, by name. A specialized graph depends on those that were read, and on no others.
class InputValues {
public:
  void set(StringRef name, Tensor tensor) { tensors[name] = std::move(tensor); }
  bool contains(StringRef name) const { return tensors.contains(name); }
  auto names() const { return tensors.keys(); }
  /// No tensor if there is none.
  Tensor read(StringRef name) const { return reads ? (*reads)[name] = tensors.lookup(name) : tensors.lookup(name); }
  /// Also those of copies that are made from now on.
  void noteReadsIn(llvm::StringMap<Tensor> &notes) { reads = &notes; }

private:
  llvm::StringMap<Tensor> tensors;
  llvm::StringMap<Tensor> *reads = nullptr;
};

/// What a graph's inputs and its module's attributes stand for.
struct Bindings {
  /// The tensors at hand, by the name that they come by (`image`, `blocks.0.fc.weight`). Sizes may be `Dynamic`.
  llvm::StringMap<Type> tensors;
  /// Other names for those tensors (tied weights).
  llvm::StringMap<std::string> aliases;
  /// The values of some of `tensors`: those that an `int`, `float` or `bool` input may take, or all in a graph that
  /// runs only once.
  InputValues values;
  /// `--set=NAME=VALUE`, as typed.
  llvm::StringMap<std::string> settings;
  /// The value of a `training` attribute that is not set.
  bool training = false;
  /// Whether a tensor input that is not among `tensors` has the type that the graph declares, and is no error.
  bool useDeclaredTypes = false;

  /// The name in `tensors` that a graph input takes: `image.1`, else `image`, through `aliases`.
  std::optional<std::string> tensorFor(StringRef inputName) const;
};

struct SpecializeOptions {
  /// Mixed precision: may cast the arguments of each of the user's nodes, before its operator is applied.
  std::function<void(const Node &, const Operator &, Arg::List &)> castArguments;
  /// Set when the first result is a loss that will be differentiated: `requires_grad=0` in the types then stops
  /// gradients.
  bool honourRequiresGrad = false;
  /// Inputs that get a gradient even if their type says `requires_grad=0`.
  std::vector<std::string> forcedGradients;
  /// As `Builder::ranks`.
  int64_t ranks = 1;
};

/// Turns a current graph into the form that all later passes take, and changes nothing in a graph of that form:
/// - The inputs are the tensors that the graph reads, each named as in `bindings.tensors`. The results are flat.
/// - Every value is a tensor of known element type and rank; numbers are 0-d tensors.
/// - The nodes are primitives and functions (`ir/Operator.h`). Branches and loops that constants decide are gone.
/// - Nothing is written in place. What the graph changes in an input is one `gradus::write` at the end.
Error specialize(Graph &graph, const Bindings &bindings, const SpecializeOptions &options = {});

} // namespace gradus
