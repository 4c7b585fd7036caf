// Applies the operators of the table: chooses the overload, and gives views and writes their meaning.

#include "ir/OpSet.h"
#include "ir/ops/FamilyTitles.h"
#include "passes/specialize/Specializer.h"

namespace gradus::partial {
namespace {

using Kind = Item::Kind;

/// The argument of this name; None if the schema has none, or its default is.
Arg argumentNamed(const Schema &schema, ArrayRef<Arg> args, StringRef name) {
  for (auto [index, parameter] : llvm::enumerate(schema.arguments))
    if (parameter.name == name && (index < args.size() || parameter.defaultValue))
      return index < args.size() ? args[index] : Arg::of(*parameter.defaultValue).value_or(Arg());
  return {};
}

MemoryFormat memoryFormatOf(const Builder &builder, const Schema &schema, ArrayRef<Arg> args) {
  Arg format = argumentNamed(schema, args, "memory_format");
  int64_t code = format.scalar() ? format.scalar()->toInt() : static_cast<int64_t>(MemoryFormat::Preserve);
  if (code < 0 || code > static_cast<int64_t>(MemoryFormat::ChannelsLast3d))
    fail(builder, "{0} is not the code of a memory format", code);
  return static_cast<MemoryFormat>(code);
}

bool isView(const Operator &op) {
  const Schema &schema = op.schema;
  return !schema.arguments.empty() && schema.arguments[0].isAliased && !schema.arguments[0].isWritten &&
         !schema.results.empty() && schema.results[0].isAliased;
}

bool writes(const Schema &schema) {
  return llvm::any_of(schema.arguments, [](const Parameter &parameter) { return parameter.isWritten; });
}

bool returnsWritten(const Schema &schema) { return !schema.results.empty() && schema.results[0].isWritten; }

/// Whether PyTorch gives the result the order of axes in memory that the operand has.
bool keepsLayout(const Operator &op) {
  StringRef name = op.name();
  return llvm::any_of(op.schema.arguments, [](const Parameter &p) { return p.name == "memory_format"; }) ||
         op.aliasing == Aliasing::IfBodyIsIdentity ||
         (llvm::is_contained<StringRef>(
              {family::Arithmetic, family::Math, family::Logic, family::Selection, family::Activations}, op.family) &&
          !name.contains("softmax"));
}

/// The arguments of the operator that computes what an in-place or `out=` form stores.
Arg::List functionalArguments(const Operator &op, ArrayRef<Arg> args) {
  Arg::List kept;
  std::optional<DType> outType;
  for (auto [index, arg] : llvm::enumerate(args)) {
    if (!op.schema.arguments[index].isWritten || !op.schema.arguments[index].isKeywordOnly)
      kept.push_back(arg);
    else if (!outType)
      outType = arg.val()->dtype();
  }
  ArrayRef<Parameter> parameters = op.functional->schema.arguments;
  for (auto [index, parameter] : llvm::enumerate(parameters))
    if (outType && parameter.name == "dtype" && index == kept.size())
      kept.emplace_back(*outType);
  return kept;
}

Arg::List resultsOf(const Schema &schema, const Arg &result) {
  if (schema.results.size() == 1)
    return {result};
  return schema.results.empty() ? Arg::List() : *result.list();
}

} // namespace

Arg Specializer::toArg(const Item &item, int depth) {
  if (use(item).is(Kind::None))
    return {};
  if (item.is(Kind::Constant))
    return item.scalar;
  if (item.is(Kind::String))
    return item.text;
  if (item.is(Kind::Value) || item.is(Kind::Tensor))
    return item.is(Kind::Tensor) && depth > 0 ? valueOf(item).asNumber(false) : valueOf(item);
  if ((!item.is(Kind::List) && !item.is(Kind::Tuple)) || depth > MaxRank)
    fail(builder, "an operator cannot take {0}", item.describe());
  Arg::List args;
  heap.spend(itemsOf(item).size());
  for (const Item &part : itemsOf(item))
    args.push_back(toArg(part, depth + 1));
  return args;
}

Val Specializer::withKnownSizes(Val value) {
  leftToData |= !value.type().isStatic();
  if (value.type().isStatic() || !rehearsal)
    return value;
  return builder.call("gradus::reshape", {value, rehearsal->valueOf(value.value()).sizes()});
}

Item Specializer::toItem(const Arg &result, const Type &declared, function_ref<Layout(const Type &)> layoutFor) {
  const Type &type = declared.is(Type::Kind::Optional) ? declared.elements()[0] : declared;
  if (result.isNone())
    return {};
  if (result.string())
    return Item::string(*result.string());
  if (result.list()) {
    Items items;
    for (const Arg &part : *result.list())
      items.push_back(toItem(part, type.is(Type::Kind::List) ? type.elements()[0] : type, layoutFor));
    return heap.list(std::move(items));
  }
  if (result.scalar() && !type.is(Type::Kind::Tensor))
    return Item::of(*result.scalar());
  auto value = detail::readArg<Val>(builder, result, 0);
  if (type.isSubtypeOf(Type(Type::Kind::Scalar)) || (!type.is(Type::Kind::Tensor) && value.isNumber()))
    return number(value);
  value = withKnownSizes(value).asNumber(false);
  return Item::of(tensors.create(value, layoutFor(value.type()), heap.current()));
}

Items Specializer::applyPrimitive(const Node &node, const Operator &op, ArrayRef<Item> args) {
  Vals operands;
  for (const Item &arg : args)
    operands.push_back(valueOf(arg).asNumber(false));
  Arg::List arguments = builder.argumentsOf(op, node, operands);
  if (op.primitive == Primitive::Write) {
    inputs.addWrite(args[0], operands[1]);
    return {};
  }
  Items results;
  for (Val result : builder.apply(op, arguments).vals())
    results.push_back(Item::of(tensors.create(withKnownSizes(result))));
  return results;
}

Items Specializer::call(const Node &node, StringRef name, ArrayRef<Item> given) {
  Items items(given);
  Arg::List args;
  SmallVector<Type> types;
  for (auto [index, item] : llvm::enumerate(items)) {
    const Arg &arg = args.emplace_back(toArg(item));
    const Value *source = items.size() == node.inputs().size() ? node.input(index) : nullptr;
    if (arg.val() && source)
      label(*arg.val(), *source);
    bool isEmptyList = arg.list() && arg.list()->empty() && source && source->type.is(Type::Kind::List);
    types.push_back(item.is(Kind::Tensor) ? arg.val()->type() : isEmptyList ? source->type : arg.type());
  }
  const Operator *op = resolveOverload(name, types);
  if (!op) {
    Diagnostic diagnostic(node.location, gradus::format("no overload of {0} takes ({1})", name,
                                                        llvm::make_range(types.begin(), types.end())));
    for (const Operator *candidate : overloadsOf(name))
      diagnostic.note({}, "there is " + candidate->schema.text);
    throw Diagnostic(diagnostic);
  }
  for (auto [parameter, item, arg] : llvm::zip(op->schema.arguments, items, args)) {
    if (parameter.isAliased && item.isNumber()) {
      item = Item::of(tensors.create(valueOf(item).asNumber(false)));
      arg = valueOf(item);
    }
    // A tensor that stands for a number gives its value alone.
    if (item.is(Kind::Tensor) && parameter.type.isSubtypeOf(Type(Type::Kind::Scalar)) && arg.val()->rank() == 0)
      arg = toArg(number(detach(convert(*arg.val(), *numberType(Type::number(arg.val()->dtype()))))));
  }
  if (op->functional)
    return applyWriting(node, *op, items, args);
  if (isView(*op) && items[0].is(Kind::Tensor) && op->aliasing != Aliasing::IfBodyIsIdentity)
    return applyView(*op, items[0], std::move(args));
  if (options.castArguments && !isView(*op) && !returnsWritten(op->schema))
    options.castArguments(node, *op, args);
  return applyFormula(node, *op, items, std::move(args));
}

Items Specializer::applyView(const Operator &op, const Item &item, Arg::List args) {
  TensorObject &source = Tensors::of(item);
  if (op.aliasing == Aliasing::IfStridesMatch) {
    MemoryFormat format = memoryFormatOf(builder, op.schema, args);
    Val value = builder.apply(op, args).val()->asNumber(false);
    if (source.layout.has(format))
      return {item};
    return {Item::of(tensors.create(value, Layout::dense(value.type(), format), heap.current()))};
  }
  Items results;
  for (TensorObject *view : tensors.view(source, op.aliasing == Aliasing::IfStridesAllow, [&](Val value) {
         args[0] = value;
         return builder.apply(op, args).vals();
       }))
    results.push_back(Item::of(*view));
  return op.schema.results[0].type.is(Type::Kind::List) ? Items{heap.list(results)} : results;
}

void Specializer::store(const Node &node, TensorObject &target, Val value) {
  Val former = tensors.read(target);
  if (categoryOf(value.dtype()) > categoryOf(former.dtype()))
    fail(builder, "the result is {0}, which cannot be stored in {1}, since that holds {2}", value.dtype(), former,
         former.dtype());
  Dims sizes = former.sizes();
  if (!llvm::all_of_zip(sizes, value.sizes(), [](const Dim &a, const Dim &b) { return !differ(a, b); }))
    fail(builder, "the result has the shape {0}, which cannot be stored in {1}, whose shape is {2}",
         toString(value.sizes()), former, toString(sizes));
  value = broadcastTo(convert(value, former.dtype()), sizes);
  bool isMarked = node.outputs().size() == 1 && stopsGradient(node, *node.output());
  tensors.write(target, isMarked ? detach(value) : value, !isGradientEnabled);
}

Items Specializer::applyWriting(const Node &node, const Operator &op, ArrayRef<Item> items, const Arg::List &args) {
  const Operator &functional = *op.functional;
  Arg::List operands = functionalArguments(op, args);
  bool isInPlace = op.schema.arguments[0].isWritten && !op.schema.arguments[0].isKeywordOnly;
  if (isInPlace && isView(functional) && functional.aliasing == Aliasing::Always) {
    tensors.replace(Tensors::of(items[0]), Tensors::of(applyView(functional, items[0], operands)[0]));
    return {items[0]};
  }
  Items targets;
  for (auto [parameter, item] : llvm::zip(op.schema.arguments, items))
    if (parameter.isWritten)
      targets.push_back(expect(item, Kind::Tensor));
  Vals values = builder.apply(functional, operands).vals();
  for (auto [item, result] : llvm::zip(targets, values)) {
    TensorObject &target = Tensors::of(item);
    Val value = withKnownSizes(result), former = tensors.read(target);
    if (!isInPlace && value.type().sizes() != former.type().sizes()) {
      if (!former.value()->node() && former.value()->block() == body.get())
        fail(builder, "the result is {0}, and the input {1} cannot be resized to hold it", value.type(), former);
      tensors.replace(target, tensors.create(full(builder, value.sizes(), 0, former.dtype())));
    }
    store(node, Tensors::of(item), value);
  }
  return targets;
}

Items Specializer::applyFormula(const Node &node, const Operator &op, ArrayRef<Item> items, Arg::List args) {
  // A formula names its target by value, which two tensors may share.
  llvm::SmallMapVector<const Value *, Item, 2> targets;
  if (writes(op.schema))
    for (auto [parameter, item, arg] : llvm::zip(op.schema.arguments, items, args)) {
      if (!parameter.isWritten || !item.is(Kind::Tensor))
        continue;
      arg = targets.contains(arg.val()->value()) ? builder.call("gradus::copy", {arg}) : arg.val()->asNumber(false);
      targets[arg.val()->value()] = item;
    }
  bool hasAssigned = false;
  builder.effects.assign = [&](Val target, Val value) {
    hasAssigned = true;
    store(node, Tensors::of(expect(targets.lookup(target.value()), Kind::Tensor)), value);
  };
  Arg result = builder.apply(op, args);
  builder.effects.assign = nullptr;

  if (returnsWritten(op.schema) && !targets.empty()) {
    if (!hasAssigned)
      store(node, Tensors::of(targets.front().second), *result.val());
    return {targets.front().second};
  }
  MemoryFormat format = memoryFormatOf(builder, op.schema, args);
  if (isView(op) && items[0].is(Kind::Tensor) && result.val() && result.val()->value() == args[0].val()->value()) {
    Arg copies = argumentNamed(op.schema, args, "copy");
    if (Tensors::of(items[0]).layout.has(format) && !(copies.scalar() && copies.scalar()->toBool()))
      return {args[0].val()->isNumber() ? Item::of(tensors.create(result.val()->asNumber(false))) : items[0]};
  }
  auto layoutFor = [&](const Type &type) {
    Layout layout = Layout::dense(type, format);
    if (format == MemoryFormat::Preserve && type.rank() > 1)
      for (const Item &item : items)
        if (item.is(Kind::Tensor) && Tensors::of(item).layout.sizes == layout.sizes)
          return keepsLayout(op) ? Layout::dense(type, Tensors::of(item).layout.order()) : layout;
    return layout;
  };
  Items results;
  Arg::List parts = resultsOf(op.schema, result);
  for (auto [parameter, part] : llvm::zip(op.schema.results, parts))
    results.push_back(toItem(part, parameter.type, layoutFor));
  return results;
}

} // namespace gradus::partial
