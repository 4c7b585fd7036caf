#include "passes/MixedPrecision.h"

#include "ir/Primitives.h"
#include "ir/ops/FamilyTitles.h"

namespace gradus {
namespace {

using Level = MixedPrecisionOptions::Level;

bool isCastable(Val value) { return isFloating(value.dtype()) && value.dtype() != DType::Double && !value.isNumber(); }

bool isTensorParameter(const Type &type) {
  return type.is(Type::Kind::Tensor) || llvm::any_of(type.elements(), isTensorParameter);
}

Arg cast(const Arg &arg, DType dtype) {
  if (arg.val() && isCastable(*arg.val()))
    return convert(*arg.val(), dtype);
  if (!arg.list())
    return arg;
  Arg::List items;
  for (const Arg &item : *arg.list())
    items.push_back(cast(item, dtype));
  return items;
}

/// Whether the node's result is the graph's first, by itself or in a tuple.
bool computesLoss(const Node &node) {
  if (node.outputs().empty() || node.parent()->parent())
    return false;
  return llvm::any_of(node.output()->uses(), [](const Use &use) {
    return use.index == 0 && (use.user == &use.user->parent()->terminator() ||
                              (use.user->kind() == "prim::TupleConstruct" && computesLoss(*use.user)));
  });
}

bool optsOut(const Node &node) {
  const Literal *autocast = node.attribute("autocast");
  return autocast && autocast->scalar() && !autocast->scalar()->toBool();
}

class Caster {
public:
  Caster(const MixedPrecisionOptions &options, Level level) : options(options), level(level) {}

  void operator()(const Node &node, const Operator &op, Arg::List &args) const {
    if (op.name().starts_with("gradus::") || optsOut(node) ||
        llvm::none_of(op.schema.results, [](const Parameter &result) { return isTensorParameter(result.type); }))
      return;
    SmallVector<Arg *> operands;
    Vals values;
    for (auto [parameter, arg] : llvm::zip(op.schema.arguments, args)) {
      if (parameter.name == "dtype" && !arg.isNone())
        return;
      if (parameter.isWritten || !isTensorParameter(parameter.type))
        continue;
      operands.push_back(&arg);
      llvm::copy_if(arg.vals(), std::back_inserter(values), isCastable);
    }
    if (std::optional<DType> dtype = values.empty() ? std::nullopt : choose(node, op, values))
      for (Arg *operand : operands)
        *operand = cast(*operand, *dtype);
  }

private:
  bool isKept(const Node &node) const {
    return llvm::any_of(options.keepFp32, [&](StringRef pattern) {
      auto matches = [&](const Value *output) { return StringRef(output->name).contains(pattern); };
      return !pattern.empty() && (node.scope.contains(pattern) || llvm::any_of(node.outputs(), matches));
    });
  }

  std::optional<DType> choose(const Node &node, const Operator &op, const Vals &values) const {
    if (isKept(node) || op.autocast == Autocast::Loss)
      return DType::Float;
    // Under O1 batch norm follows its input, as in PyTorch.
    if (op.autocast == Autocast::Norm || (level != Level::O1 && op.family == family::Normalization))
      return level == Level::O3 ? options.precision : DType::Float;
    if (op.autocast == Autocast::Lower)
      return options.precision;
    // Casting a table to look a few rows up would cost more than the lookup, and make its gradient dense.
    if (level != Level::O1 && !op.name().starts_with("aten::embedding")) {
      // Arithmetic on 0-d tensors, and the last step, belong to the loss.
      bool hasAxes = llvm::any_of(values, [](Val value) { return value.rank() > 0; });
      if (computesLoss(node))
        return DType::Float;
      if (hasAxes)
        return options.precision;
    }
    if (op.autocast == Autocast::Follow)
      return std::nullopt;
    bool areAlike = llvm::all_equal(llvm::map_range(values, [](Val value) { return value.dtype(); }));
    return op.autocast == Autocast::Widest && areAlike ? values[0].dtype() : DType::Float;
  }

  const MixedPrecisionOptions &options;
  Level level;
};

} // namespace

Error mixedPrecision(Graph &graph, const Bindings &bindings, const MixedPrecisionOptions &options,
                     SpecializeOptions specializeOptions) {
  Level level = options.level != Level::Auto ? options.level : options.isPrecisionNative ? Level::O1 : Level::O0;
  if (options.precision != DType::Float && level != Level::O0)
    specializeOptions.castArguments = Caster(options, level);
  return specialize(graph, bindings, specializeOptions);
}

} // namespace gradus
