#pragma once

#include "interpreter/Backend.h"
#include "passes/kernels/ChooseLayouts.h"

namespace gradus {

class Team;

/// A tensor stays as it was given until a compiled graph uses it. It then moves, for good, into memory of its own in
/// the layout that the graph chose.
class CpuState : public State {
public:
  void set(StringRef name, Tensor tensor) override;
  Tensor get(StringRef name) const override;
  bool contains(StringRef name) const override { return tensors.contains(name); }

  /// The layouts that are fixed so far, with an empty one for each other tensor.
  StateLayouts layouts() const;
  /// Moves each tensor that has a layout in `chosen` for the first time.
  void place(const StateLayouts &chosen, Team &team);
  /// The tensor's memory, which is in its layout whatever the sizes suggest.
  Tensor storage(StringRef name) const { return tensors.find(name)->second.tensor; }

private:
  struct Entry {
    Tensor tensor;
    std::optional<Layout> layout;
  };

  llvm::StringMap<Entry> tensors;
};

bool isAllZeroBits(const Tensor &tensor);
/// What a tensor takes of the state's memory: an odd number of cache lines, so that a weight and its moments do not
/// share cache sets.
int64_t placedBytes(DType dtype, ArrayRef<int64_t> sizes, const Layout &layout);

} // namespace gradus
