#include "ir/verify/Checks.h"

#include "ir/Operator.h"
#include "ir/ops/training/Updates.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace gradus {
namespace {

using Kind = Type::Kind;

bool isNumber(const Type &type) { return type.isSubtypeOf(Type(Kind::Scalar)); }

/// A list of tensors may be one value or many, and so may `...`.
void checkOutputs(const Node &node, const Schema &schema) {
  bool isOpen = llvm::any_of(schema.results, [](const Parameter &result) { return !result.type.is(Kind::Tensor); });
  if (!isOpen && node.outputs().size() != schema.results.size())
    reject(node, "this node has {0} outputs, but the schema is {1}", node.outputs().size(), schema.text);
}

/// As the literal is written by hand: `1` also stands for `1.` and for `True`. Counts the sizes that are operands.
bool fitsAttribute(const Literal &literal, const Type &type, const Parameter &parameter, size_t &sizeOperands) {
  if (literal.isNone()) {
    sizeOperands += parameter.isSymbolic;
    return type.is(Kind::Optional) || (parameter.isSymbolic && type.is(Kind::Int));
  }
  if (type.is(Kind::Optional))
    return fitsAttribute(literal, type.elements()[0], parameter, sizeOperands);
  if (const Literal::Sequence *list = literal.sequence())
    return type.is(Kind::List) && list->kind == Literal::Sequence::List &&
           llvm::all_of(list->items, [&](const Literal &item) {
             return fitsAttribute(item, type.elements()[0], parameter, sizeOperands);
           });
  if (const Scalar *scalar = literal.scalar())
    return scalar->isFloating() ? type.is(Kind::Float) || type.is(Kind::Scalar) : isNumber(type);
  return literal.string() && type.is(Kind::Str);
}

/// Gives the number of sizes that are operands.
size_t checkAttributes(const Node &node, const Schema &schema) {
  size_t sizeOperands = 0;
  for (const Attribute &attribute : node.attributes) {
    auto parameter = llvm::find_if(schema.arguments, [&](const Parameter &argument) {
      return argument.isKeywordOnly && argument.name == attribute.name;
    });
    if (parameter == schema.arguments.end())
      reject(node, "there is no attribute '{0}' in {1}", attribute.name, schema.text);
    if (!fitsAttribute(attribute.value, parameter->type, *parameter, sizeOperands))
      reject(node, "the attribute '{0}' must be of type {1}", attribute.name, parameter->type);
  }
  for (const Parameter &argument : schema.arguments)
    if (argument.isKeywordOnly && !argument.defaultValue && !node.attribute(argument.name))
      reject(node, "the attribute '{0}' is missing from {1}", argument.name, schema.text);
  return sizeOperands;
}

/// A primitive or a function has its tensors as inputs, and the rest as attributes.
void checkNode(const Node &node, const Schema &schema) {
  size_t wanted = checkAttributes(node, schema);
  bool takesMore = false;
  for (const Parameter &argument : schema.arguments)
    if (!argument.isKeywordOnly && argument.type.is(Kind::List))
      takesMore = true;
    else
      wanted += !argument.isKeywordOnly;
  if (takesMore ? node.inputs().size() < wanted : node.inputs().size() != wanted)
    reject(node, "this node has {0} inputs, but needs {1}{2} for {3}", node.inputs().size(), wanted,
           takesMore ? " or more" : "", schema.text);
  for (const Value *input : node.inputs())
    if (!input->type.is(Kind::Tensor) && !isNumber(input->type))
      reject(node, "%{0} is {1}, not a tensor", input->name, input->type);
}

/// A composite is called as PyTorch's operators are.
const Operator &resolve(const Node &node, const Operator &first) {
  const Operator *op = operatorFor(node);
  if (!op) {
    auto types = llvm::map_to_vector(node.inputs(), [](const Value *input) { return input->type; });
    reject(node, "the inputs ({0}) do not fit {1}", llvm::make_range(types.begin(), types.end()), first.schema.text);
  }
  if (!node.attributes.empty())
    reject(node, "takes no attributes; '{0}' must be an input", node.attributes[0].name);
  return *op;
}

void checkWritten(const Node &node, const Parameter &argument, const Value &input) {
  if (argument.isWritten && isNumber(input.type))
    reject(node, "'{0}' is changed in place, so it must be a tensor, but %{1} is {2}", argument.name, input.name,
           input.type);
}

void checkOwnOperator(const Node &node, const Operator &first) {
  if (first.primitive == Primitive::Task || first.primitive == Primitive::Kernel)
    return;
  if (!node.blocks().empty())
    reject(node, "takes no blocks");
  const Operator &op = first.kind == Operator::Kind::Composite ? resolve(node, first) : first;
  if (op.kind != Operator::Kind::Composite)
    checkNode(node, op.schema);
  checkOutputs(node, op.schema);
  throwIf(verifyUpdate(node));
  for (auto [argument, input] : llvm::zip(op.schema.arguments, node.inputs())) {
    checkWritten(node, argument, *input);
    if (argument.isWritten && input->type.is(Kind::Tensor) && input->node() &&
        input->node()->kind() == "prim::Constant")
      reject(node, "'{0}' is changed in place, but %{1} is a constant", argument.name, input->name);
  }
}

/// Calls of PyTorch's operators are matched only when they are to run, since the graph may be of an old version. But
/// no version changes a number in place. A trace does write into its tensor constants.
void checkInPlaceCall(const Node &node) {
  if (const Operator *op = operatorFor(node))
    checkWritten(node, op->schema.arguments[0], *node.input(0));
}

} // namespace

void checkCall(const Node &node) {
  if (node.kind().starts_with("gradus::")) {
    if (node.op())
      checkOwnOperator(node, *node.op());
    else if (ArrayRef<const Operator *> overloads = overloadsOf(node.kind()); !overloads.empty())
      checkOwnOperator(node, *overloads[0]);
  } else if (node.kind().ends_with("_") && !node.inputs().empty() && isNumber(node.input(0)->type)) {
    checkInPlaceCall(node);
  }
}

} // namespace gradus
