#include "ir/Builder.h"

#include "ir/Evaluate.h"
#include "ir/OpSet.h"

#include "llvm/Support/SaveAndRestore.h"

namespace gradus {
namespace {

/// The arguments in full: defaults filled in, and one number repeated where a list of fixed length is declared.
Arg::List complete(const Builder &builder, const Schema &schema, ArrayRef<Arg> given) {
  Arg::List args(given.begin(), given.end());
  for (auto [index, parameter] : llvm::enumerate(schema.arguments)) {
    if (index == args.size() && !parameter.defaultValue)
      fail(builder, "the argument '{0}' of {1} is missing", parameter.name, schema.name);
    if (index == args.size())
      args.push_back(*Arg::of(*parameter.defaultValue));
    if (parameter.fixedLength && (args[index].scalar() || args[index].val()))
      args[index] = Arg::List(parameter.fixedLength, args[index]);
  }
  return args;
}

/// The attribute for a keyword-only argument. Sizes that are not constants go to `operands`.
Literal toAttribute(Builder &builder, const Parameter &parameter, const Arg &arg, SmallVector<Value *> &operands) {
  if (arg.list()) {
    Literal::Sequence list;
    for (const Arg &item : *arg.list())
      list.items.push_back(toAttribute(builder, parameter, item, operands));
    return list;
  }
  if (arg.val() && parameter.isSymbolic) {
    Dim size(*arg.val());
    if (size.isStatic())
      return Scalar(size.constant());
    operands.push_back(size.dynamic().value());
    return {};
  }
  if (arg.string())
    return *arg.string();
  return arg.isNone() ? Literal() : detail::readArg<Scalar>(builder, arg, 0);
}

void checkLimits(const Builder &builder, const Type &type) {
  if (type.rank() > MaxRank)
    fail(builder, "the result would have {0} dimensions, and the limit is {1}", type.rank(), MaxRank);
  Ints known(type.sizes());
  llvm::erase(known, Dynamic);
  if (!checkedProduct(known))
    fail(builder, "the result would be {0}, and the limit is 2^48 elements", type);
}

/// Sizes are computed with 0-d tensors, and must be constants by the time that the next node is made.
std::optional<Tensor> foldToOneElement(const Node &node) {
  constexpr int64_t MaxOperandElements = 1024;
  if (node.primitive() == Primitive::None || node.primitive() > Primitive::Contract ||
      !node.output()->type.isStatic() || product(node.output()->type.sizes()) != 1)
    return std::nullopt;
  SmallVector<Tensor> operands;
  for (const Value *input : node.inputs()) {
    const Tensor *constant = input->constantTensor();
    if (!constant || constant->numel() > MaxOperandElements)
      return std::nullopt;
    operands.push_back(*constant);
  }
  // A check that fails may be in a branch that is never taken.
  if (node.primitive() == Primitive::Check && !operands[1].get(0).toBool())
    return std::nullopt;
  return evaluate(node, operands);
}

/// The type that holds both: sizes that differ become `Dynamic`.
Type join(const Builder &builder, const Type &a, const Type &b) {
  if (a.dtype() != b.dtype() || a.rank() != b.rank())
    fail(builder, "a value is {0} or {1} depending on the data, but its element type and rank must be fixed", a, b);
  Ints sizes(a.sizes());
  for (auto [size, other] : llvm::zip(sizes, b.sizes()))
    if (size != other)
      size = Dynamic;
  return Type::tensor(a.dtype(), sizes);
}

} // namespace

void Builder::moveBefore(Node &node) { cursor = {node.parent(), &node, node.location, node.scope, {}}; }

Node &Builder::insert(const Operator &op) {
  Node &node = cursor.block->insert(op, cursor.before);
  node.location = cursor.location;
  node.scope = cursor.scope;
  return node;
}

Node &Builder::insert(Primitive primitive) { return insert(operatorOf(primitive)); }

Val Builder::constant(Tensor tensor) {
  Node &node = insert(Primitive::Constant);
  node.addOutput(Type::of(tensor));
  node.setAttribute("value", std::move(tensor));
  return {*this, node.output()};
}

Val Builder::constant(Scalar value, DType dtype) { return constant(Tensor::full(dtype, {}, value)); }

Val Builder::number(Scalar value) { return constant(value, value.dtype()).asNumber(); }

Arg Builder::apply(const Operator &op, ArrayRef<Arg> given) {
  Arg::List args = complete(*this, op.schema, given);
  if (op.kind == Operator::Kind::Composite ? !op.body : !op.body && !op.shape)
    gradus::fail(*this, "{0} cannot be applied here", op.name());
  try {
    return op.kind == Operator::Kind::Composite ? op.body(*this, args) : emit(op, args);
  } catch (const Diagnostic &diagnostic) {
    // Arithmetic on constant sizes knows no builder, so it cannot say where it failed.
    if (diagnostic.messages()[0].file.empty() && cursor.location)
      fail(diagnostic.messages()[0].text);
    throw;
  }
}

Arg Builder::apply(StringRef name, ArrayRef<Arg> args) {
  ArrayRef<const Operator *> overloads = overloadsOf(name);
  if (overloads.size() == 1)
    return apply(*overloads[0], args);
  auto types = llvm::to_vector(llvm::map_range(args, [](const Arg &arg) { return arg.type(); }));
  const Operator *op = resolveOverload(name, types);
  if (!op)
    gradus::fail(*this, "no overload of {0} takes ({1})", name, llvm::make_range(types.begin(), types.end()));
  return apply(*op, args);
}

Arg Builder::emit(const Operator &op, ArrayRef<Arg> given) {
  // A node does not record which operands were numbers, so its rules must not see that either.
  Arg::List args(given.begin(), given.end());
  SmallVector<Value *> operands;
  auto toOperand = [&](const Arg &arg) {
    Val operand = detail::readArg<Val>(*this, arg, 0).asNumber(false);
    operands.push_back(operand.value());
    return operand;
  };
  std::vector<Attribute> attributes;
  for (auto [parameter, arg] : llvm::zip(op.schema.arguments, args)) {
    if (parameter.isKeywordOnly) {
      attributes.push_back({parameter.name, toAttribute(*this, parameter, arg, operands)});
    } else if (arg.list()) {
      Vals parts;
      for (const Arg &item : *arg.list())
        parts.push_back(toOperand(item));
      arg = parts;
    } else {
      arg = toOperand(arg);
    }
  }

  SmallVector<Type, 1> types;
  bool isSingle = op.schema.results.size() == 1 && op.schema.results[0].type.is(Type::Kind::Tensor);
  if (op.shape) {
    Type type = op.shape(*this, args);
    if (isSingle)
      types.push_back(type);
  } else {
    Block scratch(cursor.block->graph());
    for (Val result : buildInto(scratch, [&] { return op.body(*this, args).vals(); }))
      types.push_back(result.type());
  }
  for (const Type &type : types)
    checkLimits(*this, type);

  Node &node = insert(op);
  node.setInputs(operands);
  node.attributes = std::move(attributes);
  Vals results;
  for (const Type &type : types)
    results.emplace_back(*this, node.addOutput(type));
  if (std::optional<Tensor> folded = foldToOneElement(node)) {
    node.erase();
    return constant(std::move(*folded));
  }
  return isSingle ? Arg(results[0]) : Arg(results);
}

Arg::List Builder::argumentsOf(const Operator &op, const Node &node, ArrayRef<Val> operands) {
  ArrayRef<Parameter> parameters = op.schema.arguments;
  for (const Attribute &attribute : node.attributes)
    if (llvm::none_of(parameters, [&](const Parameter &p) { return p.isKeywordOnly && p.name == attribute.name; }))
      gradus::fail(*this, "there is no attribute '{0}' in {1}", attribute.name, op.schema.text);

  // From the back, since the run-time sizes come last and a list of tensors takes what is left.
  auto takeOperand = [&]() -> Arg {
    if (operands.empty())
      gradus::fail(*this, "too few operands for {0}", op.schema.text);
    Val last = operands.back();
    operands = operands.drop_back();
    return last;
  };
  auto size = [&](const Arg &arg) { return arg.isNone() ? Arg(Dim(*takeOperand().val())) : arg; };
  Arg::List args(parameters.size());
  for (size_t index = parameters.size(); index--;) {
    const Parameter &parameter = parameters[index];
    Arg &arg = args[index];
    if (!parameter.isKeywordOnly && parameter.type.is(Type::Kind::List)) {
      size_t before = std::min(index, operands.size());
      arg = Vals(operands.drop_front(before));
      operands = operands.take_front(before);
    } else if (!parameter.isKeywordOnly) {
      arg = takeOperand();
    } else {
      const Literal *literal = node.attribute(parameter.name);
      literal = literal || !parameter.defaultValue ? literal : &*parameter.defaultValue;
      std::optional<Arg> value = literal ? Arg::of(*literal) : std::nullopt;
      if (!value)
        gradus::fail(*this, "the attribute '{0}' is missing, or is no {1}", parameter.name, parameter.type);
      arg = *value;
      if (parameter.isSymbolic && arg.list()) {
        Arg::List items = *arg.list();
        for (Arg &item : llvm::reverse(items))
          item = size(item);
        arg = items;
      } else if (parameter.isSymbolic) {
        arg = size(arg);
      }
    }
  }
  if (!operands.empty())
    gradus::fail(*this, "too many operands for {0}", op.schema.text);
  return args;
}

Arg::List Builder::argumentsOf(const Node &node) {
  Vals operands;
  for (Value *input : node.inputs())
    operands.emplace_back(*this, input);
  return argumentsOf(*node.op(), node, operands);
}

Vals Builder::buildInto(Block &block, function_ref<Vals()> build) {
  llvm::SaveAndRestore saved(cursor);
  cursor.block = &block;
  cursor.before = nullptr;
  Vals results = build();
  for (Val result : results)
    block.terminator().addInput(result.value());
  return results;
}

Vals Builder::branch(Val condition, function_ref<Vals()> whenTrue, function_ref<Vals()> whenFalse) {
  Node &node = insert(Primitive::If);
  node.addInput(condition.value());
  Vals first = buildInto(node.addBlock(), whenTrue);
  Vals second = buildInto(node.addBlock(), whenFalse);
  Vals results;
  for (auto [a, b] : llvm::zip_equal(first, second))
    results.emplace_back(*this, node.addOutput(join(*this, a.type(), b.type())), a.isNumber() && b.isNumber());
  return results;
}

Vals Builder::loop(Val maxTrips, Val condition, const Vals &initial, function_ref<Vals(Val, const Vals &)> body) {
  auto types = llvm::to_vector(llvm::map_range(initial, [](Val value) { return value.type(); }));
  // The body is built again whenever it changes a carried size, which is then left to the data.
  for (;;) {
    Node &node = insert(Primitive::Loop);
    node.setInputs({maxTrips.value(), condition.value()});
    Block &block = node.addBlock();
    Val trip(*this, block.addInput(Type::tensor(DType::Long, {})), true);
    Vals carried, results;
    for (auto [value, type] : llvm::zip(initial, types)) {
      node.addInput(value.value());
      carried.emplace_back(*this, block.addInput(type), value.isNumber());
      results.emplace_back(*this, node.addOutput(type), value.isNumber());
    }
    Vals yielded = buildInto(block, [&] { return body(trip, carried); });
    bool isStable = true;
    for (auto [type, next] : llvm::zip_equal(types, llvm::drop_begin(yielded))) {
      Type joined = join(*this, type, next.type());
      isStable &= joined.sizes() == type.sizes();
      type = joined;
    }
    if (isStable)
      return results;
    node.erase();
  }
}

void Builder::fail(const std::string &message, ArrayRef<Val> mentioned) const {
  Diagnostic diagnostic(cursor.location, cursor.subject.empty() ? message : cursor.subject.str() + ": " + message);
  SmallVector<const Value *> noted;
  for (Val value : mentioned)
    if (value && value.value()->location && !value.value()->name.empty() && !llvm::is_contained(noted, value.value())) {
      noted.push_back(value.value());
      diagnostic.note(value.value()->location, gradus::format("{0} is {1}", value, value.type()));
    }
  throw Diagnostic(diagnostic);
}

} // namespace gradus
