#pragma once

#include "api/Boundary.h"
#include "train/StepGraph.h"

namespace gradus {

using Views = std::span<const api::TensorView>;

/// What batches in the caller's memory must have in common to run the same programs: names, element types, sizes, and
/// the values of the numbers. Every failure throws a `Diagnostic`.
class BatchForm {
public:
  BatchForm(Views batch, const Graph &graph, const Bindings &model);

  bool fits(Views batch) const;
  /// `model` and the batch.
  Bindings bind(Bindings model) const;
  /// For each input of a specialized graph that is not in `state`, the position of its tensor in a batch.
  std::vector<size_t> sourcesOf(const StepOutline &outline, const State &state) const;
  /// The tensor at `position` of a batch that fits. It is copied only to be converted or aligned.
  Tensor feed(Views batch, size_t position);

private:
  struct Member {
    /// Empty in a batch that goes by order.
    std::string givenName;
    std::string name;
    DType givenType;
    DType dtype;
    Ints sizes;
    /// For an input that is no tensor, whose value is compiled in.
    Tensor number;
    Tensor copy;
  };

  void nameMembers(const Graph &graph, const Bindings &model);
  void matchInputs(Views batch, const Graph &graph, const Bindings &model);

  std::vector<Member> members;
};

} // namespace gradus
