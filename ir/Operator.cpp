#include "ir/Operator.h"

#include "ir/ops/Families.h"

#include "llvm/ADT/StringMap.h"

#include <array>

namespace gradus {
namespace {

struct Table {
  std::deque<Operator> storage;
  std::vector<const Operator *> all;
  llvm::StringMap<SmallVector<const Operator *, 2>> byName;
  std::array<const Operator *, static_cast<size_t>(Primitive::Kernel) + 1> byPrimitive{};

  Table() {
    OpSet ops;
    defineTensorFamilies(ops);
    defineLayerFamilies(ops);
    defineScriptFamilies(ops);
    defineTrainingFamilies(ops);
    definePrimitiveFamilies(ops);
    storage = ops.finish();
    for (const Operator &op : storage) {
      all.push_back(&op);
      byName[op.name()].push_back(&op);
      byPrimitive[static_cast<size_t>(op.primitive)] = &op;
    }
  }
};

const Table &table() {
  static const Table Instance;
  return Instance;
}

bool isBroadcast(const Type &from, const Type &to) {
  if (from.rank() != to.rank())
    return from.rank() < to.rank();
  return !llvm::all_of_zip(from.sizes(), to.sizes(), [](int64_t own, int64_t size) { return own != 1 || size == 1; });
}

} // namespace

ArrayRef<const Operator *> allOperators() { return table().all; }

ArrayRef<const Operator *> overloadsOf(StringRef name) {
  auto found = table().byName.find(name);
  return found == table().byName.end() ? ArrayRef<const Operator *>() : found->second;
}

const Operator &operatorOf(Primitive primitive) { return *table().byPrimitive[static_cast<size_t>(primitive)]; }

const Operator *resolveOverload(StringRef name, ArrayRef<Type> argumentTypes) {
  const Operator *best = nullptr;
  int lowest = 0;
  for (const Operator *op : overloadsOf(name))
    if (std::optional<int> cost = op->schema.mismatch(argumentTypes); cost && (!best || *cost < lowest)) {
      best = op;
      lowest = *cost;
    }
  return best;
}

Vals Operator::gradients(Builder &builder, const Node &node, const Vals &incoming, ArrayRef<bool> wanted) const {
  Vals results;
  for (Value *output : node.outputs())
    results.push_back(builder[output]);
  Arg::List args = jointGradientRule ? Arg::List{Arg(incoming), Arg(results)} : Arg::List{incoming[0], results[0]};
  llvm::append_range(args, builder.argumentsOf(node));

  Vals found;
  if (jointGradientRule)
    found = detail::readArg<Vals>(builder, jointGradientRule(builder, args), 0);
  for (auto [index, rule] : llvm::enumerate(gradientRules)) {
    Arg gradient = rule && wanted[index] ? rule(builder, args) : Arg();
    found.push_back(gradient.val() ? *gradient.val() : Val());
  }
  found.resize(node.inputs().size());
  for (auto [gradient, input, isWanted] : llvm::zip(found, node.inputs(), wanted)) {
    // A function that is written by hand may broadcast its operands.
    if (gradient && isWanted && kind == Kind::Function && isBroadcast(input->type, gradient.type()))
      gradient = sumTo(gradient, builder[input].sizes());
    gradient = gradient && isWanted ? convert(gradient, input->type.dtype()).asNumber(false) : Val();
  }
  return found;
}

} // namespace gradus
