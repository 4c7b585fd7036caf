#pragma once

#include "bundle/runtime/Image.h"
#include "interpreter/cpu/TableWriter.h"
#include "passes/kernels/ChooseLayouts.h"
#include "train/RunState.h"

namespace gradus {

/// Where the tensors' first values come from, if not from the state as it is now.
struct Origins {
  /// By name, the position among the initialiser's results.
  llvm::StringMap<int32_t> computed;
  /// Those that the caller must provide, and master copies that follow from their weights.
  llvm::StringSet<> absent;
  /// The names of master copies, by those of their weights.
  llvm::StringMap<std::string> masters;
};

/// Places a run's named tensors in a bundle's memory, and describes them. Every failure throws a `Diagnostic`.
class StateWriter {
public:
  StateWriter(const RunState &state, TableWriter &tables);

  /// For the graphs to choose, one after the other.
  StateLayouts layouts;

  /// Fixes the tensor's layout, if no graph has.
  int64_t offsetOf(StringRef name);
  /// Once all graphs have their layouts. `aliases` are further names.
  void write(const Origins &origins, const llvm::StringMap<std::string> &aliases, runtime::Image &image);

private:
  runtime::NamedTensor describe(const std::string &name, const Origins &origins);
  void writeValues(const Tensor &values, runtime::NamedTensor &described);
  runtime::FileForm writeFileForm(bool holdsStepState);
  int64_t counterAt(StringRef name);

  const RunState &state;
  TableWriter &tables;
  /// The model's, then the step's.
  std::vector<std::string> names;
  llvm::StringMap<int32_t> numbers;
  llvm::StringMap<int64_t> offsets;
  int64_t bytes = 0;
};

/// Far below what an object file's 32-bit offsets can reach.
inline constexpr int64_t MaxTableBytes = 1 << 30;

/// Adds a tensor's elements, or throws a `Diagnostic` if the tables would pass their limit.
runtime::List<std::byte> writeElements(TableWriter &tables, const Tensor &tensor);

} // namespace gradus
