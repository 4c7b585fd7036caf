#include "ir/OpSet.h"

namespace gradus {

static OpSet::Entry &marker(OpSet &ops, StringRef schema) {
  return ops.function(schema).effect().differentiability(Differentiability::NotNeeded).body([] { return Vals(); });
}

void defineStepMarkers(OpSet &ops) {
  marker(ops, "gradus::initial_value(Tensor state, *, Scalar fill) -> ()")
      .doc("Says that the input `state`, when no file has it, has its declared type and is filled with `fill`.");
  marker(ops, "gradus::initial_copy(Tensor state, Tensor source) -> ()")
      .doc("Says that the input `state`, when no file has it, is the input `source` converted to its declared type.");
  marker(ops, "gradus::report(Tensor value, *, str name, str[] labels=[]) -> ()")
      .doc("Names a result of one element for the trainer's log. `labels` names the values of an index.");
  marker(ops, "gradus::ends_step(Tensor condition) -> ()")
      .doc("Tells the later passes whether this micro-batch is the last of its step.");
  marker(ops, "gradus::update_if(Tensor condition) -> ()")
      .doc("Tells the optimizer pass to skip the step's update unless `condition` holds.");
}

} // namespace gradus
