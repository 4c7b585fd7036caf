#include "ir/ops/primitives/ShapeRules.h"

namespace gradus {

void defineStructurePrimitives(OpSet &ops) {
  ops.primitive(Primitive::Constant, "prim::Constant() -> Any")
      .doc("The attribute `value`, or None without it.")
      .differentiability(Differentiability::NotNeeded);
  ops.primitive(Primitive::Write, "gradus::write(Tensor(a!) input, Tensor value) -> ()")
      .doc("Stores `value` into an input of the graph, once the whole graph has run without error.")
      .differentiability(Differentiability::NotNeeded)
      .effect()
      .shape([](Val input, Val value) {
        requireDType(value, input.dtype());
        return Type::tensor(input.dtype(), commonSizes({input, value}));
      });
  ops.primitive(Primitive::If, "prim::If(bool condition) -> ...")
      .doc("Runs the first block if `condition` holds, else the second, and gives what that yields.");
  ops.primitive(Primitive::Loop, "prim::Loop(int max_trips, bool condition, ...) -> ...")
      .doc("While the condition holds, at most `max_trips` times, runs a block from the trip's number and the carried "
           "values to the next condition and the next carried values.");
  ops.primitive(Primitive::Task, "gradus::task() -> ...")
      .doc("Starts its block beside the rest of the graph. Only `gradus::wait` may use the results.");
  ops.primitive(Primitive::Wait, "gradus::wait(Tensor pending) -> Tensor")
      .doc("A result of a task, once that has ended.")
      .shape([](Val pending) { return pending.type(); })
      .grad("pending", [](Val g) { return g; });
  ops.primitive(Primitive::Kernel, "gradus::kernel() -> ...")
      .doc("Runs its block. A tuned backend compiles it as one, and keeps only what it yields in memory.");
}

} // namespace gradus
