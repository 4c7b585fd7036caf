#include "passes/specialize/Specializer.h"

#include "ir/ops/Random.h"
#include "passes/specialize/Builtins.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

namespace gradus::partial {
namespace {

using Kind = Item::Kind;

void walkWithSubgraphs(const Graph &graph, function_ref<void(const Node &)> visit) {
  graph.body().walk([&](const Node &node) {
    visit(node);
    if (node.subgraph)
      walkWithSubgraphs(*node.subgraph, visit);
  });
}

int64_t budgetFor(const Graph &graph) {
  constexpr int64_t StepsPerNode = 8;
  int64_t budget = MaxSteps;
  walkWithSubgraphs(graph, [&](const Node &node) { budget += StepsPerNode * (1 + node.inputs().size()); });
  return budget;
}

/// How to export a model so that a node whose meaning is not in the text goes away; else empty.
StringRef remedyFor(StringRef kind) {
  if (kind == "prim::CallMethod" || kind == "prim::CallFunction")
    return "the body that this calls is not in the text; export with gradus.export, or print the model's "
           "`inlined_graph`, not its `graph`";
  if (kind.starts_with("^") || kind == "prim::PythonOp")
    return "this calls Python, which Gradus cannot run; write the function with PyTorch's operators, and export with "
           "gradus.export";
  return "";
}

[[noreturn]] void refuse(const Graph &graph, const Node &reached) {
  if (StringRef remedy = remedyFor(reached.kind()); !remedy.empty())
    throw Diagnostic(reached.location, gradus::format("{0}: {1}", reached.kind(), remedy));
  llvm::SetVector<StringRef> others;
  walkWithSubgraphs(graph, [&](const Node &node) {
    if (node.kind() != reached.kind() && overloadsOf(node.kind()).empty() && remedyFor(node.kind()).empty())
      others.insert(node.kind());
  });
  throw Diagnostic(reached.location,
                   gradus::format("unknown operator{0} {1}{2}{3}", others.empty() ? "" : "s", reached.kind(),
                                  others.empty() ? "" : ", ", llvm::join(others, ", ")));
}

const Value *firstResult(const Graph &graph) {
  const Value *value = graph.body().results().empty() ? nullptr : graph.body().results()[0];
  while (value && value->node() && !value->node()->inputs().empty() &&
         (value->node()->kind() == "prim::TupleConstruct" || value->node()->kind() == "prim::ListConstruct"))
    value = value->node()->input(0);
  return value;
}

} // namespace

void label(Val value, const Value &source) {
  if (!value.value()->name.empty())
    return;
  value.value()->name = source.name;
  value.value()->location = source.location;
}

Specializer::Specializer(Graph &graph, const Bindings &bindings, const SpecializeOptions &options, Strategy strategy)
    : body(std::make_unique<Block>(graph)), builder(*body), heap(builder, budgetFor(graph)), tensors(builder, heap),
      inputs(graph, bindings, builder, heap, tensors), graph(graph), options(options), strategy(strategy),
      outliner(builder, heap, tensors) {
  if (strategy == Strategy::DecideByInputs)
    rehearsal.emplace(*body, bindings);
  const Value *loss = firstResult(graph);
  honoursMarks =
      options.honourRequiresGrad && loss && loss->type.is(Type::Kind::Tensor) && loss->type.info().requiresGrad == true;
  builder.ranks = options.ranks;
  builder.effects.randomKey = [this] { return randomKey(); };
}

std::unique_ptr<Block> Specializer::run() {
  Items args;
  for (const Value *input : graph.body().inputs()) {
    const Item &item = args.emplace_back(inputs.bind(*input));
    if (item.is(Kind::Tensor) && input->type.is(Type::Kind::Tensor) && input->type.info().requiresGrad == false &&
        llvm::is_contained(options.forcedGradients, valueOf(item).value()->name))
      forced.insert(item.tensor->storage);
  }
  // A graph that has been specialized has taken its settings.
  if (llvm::none_of(graph.body().nodes(), [](const Node &node) { return node.op(); }) && !graph.body().nodes().empty())
    inputs.checkEverySettingIsRead();

  Items results = evaluate(graph.body(), args);
  builder.cursor = {.block = body.get(), .location = graph.body().terminator().location};
  body->terminator().location = builder.cursor.location;
  for (auto [result, source] : llvm::zip(results, graph.body().results())) {
    addResults(result, 0);
    if (result.is(Kind::Tensor) || result.isNumber())
      label(builder[body->results().back()], *source);
  }
  inputs.emitWrites();
  return std::move(body);
}

void Specializer::addResults(const Item &item, int depth) {
  heap.spend(1);
  if (depth > MaxNesting)
    fail(builder, "the results are nested more than {0} deep", MaxNesting);
  switch (use(item).kind) {
  case Kind::None: return;
  case Kind::Constant:
  case Kind::Value:
  case Kind::Tensor: return body->terminator().addInput(valueOf(item).value());
  case Kind::Future: return addResults(item.parts()[0], depth + 1);
  case Kind::Tuple:
  case Kind::List:
  case Kind::Dict:
    for (auto [index, part] : llvm::enumerate(itemsOf(item)))
      if (!item.is(Kind::Dict) || index % 2 == 1)
        addResults(part, depth + 1);
    return;
  default: fail(builder, "a result is {0}, but only tensors and numbers can be returned", item.describe());
  }
}

Val Specializer::randomKey() {
  Val key = mixKey(inputs.randomKey(), randomCalls++);
  for (Val trip : trips)
    key = mixKey(key, trip);
  return key;
}

void Specializer::moveTo(const Node &node) {
  builder.cursor.location = node.location;
  builder.cursor.scope = &node.parent()->graph() == &graph ? node.scope : graph.intern(node.scope);
  builder.cursor.subject = node.kind();
}

void Specializer::define(const Value &value, Item item) {
  if (item.depth > MaxNesting)
    fail(builder, "tuples are nested more than {0} deep", MaxNesting);
  if (item.is(Kind::Value))
    label(item.value, value);
  if (item.is(Kind::Tensor) && tensors.isKnown(Tensors::of(item)))
    label(valueOf(item), value);
  environment[&value] = std::move(item);
}

Items Specializer::evaluate(const Block &block, ArrayRef<Item> args) {
  auto lookUp = [&](ArrayRef<Value *> values) {
    Items items;
    for (const Value *value : values)
      items.push_back(environment.lookup(value));
    return items;
  };
  heap.spend(1);
  for (auto [input, arg] : llvm::zip(block.inputs(), args))
    define(*input, arg);
  for (const Node &node : block.nodes()) {
    moveTo(node);
    heap.spend(1);
    size_t firstNewTensor = tensors.count();
    Items results = evaluate(node, lookUp(node.inputs()));
    moveTo(node);
    if (results.size() != node.outputs().size() && !node.outputs().empty())
      fail(builder, "gives {0} results, but the node has {1} outputs", results.size(), node.outputs().size());
    applyGradientMarks(node, results, firstNewTensor);
    for (auto [output, result] : llvm::zip(node.outputs(), results))
      define(*output, std::move(result));
  }
  return lookUp(block.results());
}

Items Specializer::evaluate(const Node &node, ArrayRef<Item> args) {
  StringRef kind = node.kind();
  if (kind == "prim::Constant") {
    const Literal *value = node.attribute("value");
    return {value ? constant(*value, node.output()->type) : Item()};
  }
  if (kind == "prim::If")
    return branch(
        args[0], [&] { return evaluate(*node.blocks()[0], {}); }, [&] { return evaluate(*node.blocks()[1], {}); });
  if (kind == "prim::Loop")
    return loop(node, args);
  if (kind == "prim::fork")
    return fork(node, args);
  if (kind == "gradus::task" && !rehearsal)
    return task(node);
  if (kind == "gradus::task" || kind == "gradus::kernel")
    return evaluate(*node.blocks()[0], {});
  if (const Builtin *builtin = findBuiltin(kind, args))
    return builtin->apply({*this, node, args});

  ArrayRef<const Operator *> overloads = overloadsOf(kind);
  if (overloads.empty())
    refuse(graph, node);
  if (!node.blocks().empty() || node.subgraph)
    fail(builder, "takes no block");
  if (overloads[0]->kind != Operator::Kind::Composite)
    return applyPrimitive(node, *overloads[0], args);
  Items results = call(node, kind, args);
  // Releases differ in whether such as `floor` and `pow` give an `int` or a `float`.
  for (auto [result, output] : llvm::zip(results, node.outputs()))
    if (std::optional<DType> dtype = numberType(output->type); dtype && result.isNumber())
      result = result.is(Kind::Constant) ? Item::of(result.scalar.to(*dtype)) : Item::of(convert(result.value, *dtype));
  return results;
}

Item Specializer::constant(const Literal &literal, const Type &type) {
  if (const Scalar *scalar = literal.scalar())
    return Item::of(*scalar);
  if (const std::string *text = literal.string())
    return Item::string(*text);
  if (const Tensor *tensor = literal.tensor()) {
    // This is how a trace records a Python number.
    bool isWrapped = tensor->rank() == 0 && (tensor->dtype() == DType::Long || tensor->dtype() == DType::Double);
    return Item::of(tensors.create(builder.constant(*tensor).asNumber(isWrapped)));
  }
  if (const Literal::Opaque *opaque = literal.opaque()) {
    if (opaque->text == "<Tensor>")
      fail(builder, "PyTorch did not print this tensor's elements; export with gradus.export, or make it a parameter "
                    "or a buffer (register_buffer) and do not freeze the model");
    // An enum's member is only ever compared.
    if (type.is(Type::Kind::Enum))
      return Item::string(opaque->text);
    fail(builder, "the constant {0} of type {1} cannot run", opaque->text, type);
  }
  const Literal::Sequence *sequence = literal.sequence();
  if (!sequence)
    return {};
  Items items;
  for (const Literal &item : sequence->items)
    items.push_back(
        constant(item, type.elements().empty() ? type : type.elements()[items.size() % type.elements().size()]));
  if (sequence->kind == Literal::Sequence::Tuple)
    return Item::tuple(std::move(items));
  return heap.container(sequence->kind == Literal::Sequence::List ? Kind::List : Kind::Dict, std::move(items));
}

const Item &Specializer::use(const Item &item) const {
  if (item.is(Kind::Unknown))
    builder.fail(item.text);
  if (item.is(Kind::Unset))
    raise("an uninitialized value is read");
  return item; // NOLINT(bugprone-return-const-ref-from-parameter): callers only read it at once.
}

const Item &Specializer::expect(const Item &item, Kind kind) const {
  if (!use(item).is(kind))
    fail(builder, "expected {0}, but found {1}{2}", Item{.kind = kind}.describe(), item.describe(),
         item.is(Kind::Value) && kind == Kind::Constant ? " that the data decide" : "");
  return item; // NOLINT(bugprone-return-const-ref-from-parameter)
}

ArrayRef<Item> Specializer::itemsOf(const Item &sequence) const {
  if (use(sequence).is(Kind::Tuple))
    return sequence.parts();
  if (!sequence.is(Kind::Dict) && !sequence.is(Kind::Object))
    expect(sequence, Kind::List);
  const Item &contents = heap.load(*sequence.cell);
  if (!contents.is(Kind::Tuple))
    fail(builder, "the data decide the length of {0}, but here it must be known before the graph runs",
         sequence.describe());
  return contents.parts();
}

Item Specializer::number(Val value) {
  std::optional<Scalar> known = value.splat();
  if (!known)
    if (std::optional<Tensor> tensor = rehearsal ? rehearsal->valueOf(value.value()) : value.evaluate())
      known = tensor->get(0);
  leftToData |= !known;
  return known ? Item::of(*known) : Item::of(value.asNumber());
}

Val Specializer::valueOf(const Item &item) {
  if (item.isNumber())
    return item.is(Kind::Constant) ? builder.number(item.scalar) : item.value;
  return tensors.read(Tensors::of(expect(item, Kind::Tensor)));
}

} // namespace gradus::partial
