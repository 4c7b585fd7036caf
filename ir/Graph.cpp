#include "ir/Graph.h"

#include "ir/Memory.h"
#include "ir/Operator.h"
#include "ir/Slabs.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Support/StringSaver.h"

#include <unordered_set>

namespace gradus {
namespace {

struct RankedTypeHash {
  size_t operator()(const Type &type) const {
    const TensorInfo &info = type.info();
    ArrayRef<int64_t> strides = info.strides ? ArrayRef(*info.strides) : ArrayRef<int64_t>();
    return llvm::hash_combine(type.dtype(), type.sizes(), strides, info.device);
  }
};

void destroy(Value *value) {
  value->~Value();
  Slabs::release(value);
}

} // namespace

struct Graph::Storage {
  llvm::BumpPtrAllocator allocator;
  llvm::UniqueStringSaver saver{allocator};
  Slabs slabs;
  std::unordered_set<Type, RankedTypeHash> types;
};

Block *Value::block() const { return definer ? definer->parent() : owner; }

void Value::replaceAllUsesWith(Value *other) {
  while (other != this && !useList.empty())
    useList.back().user->setInput(useList.back().index, other);
}

const Tensor *Value::constantTensor() const {
  bool isConstant =
      definer && (definer->op() ? primitive() == Primitive::Constant : definer->kind() == "prim::Constant");
  const Literal *literal = isConstant ? definer->attribute("value") : nullptr;
  return literal ? literal->tensor() : nullptr;
}

Primitive Value::primitive() const { return definer ? definer->primitive() : Primitive::None; }

Node::Node(Block *owner, StringRef name, const Operator *entry)
    : owner(owner), name(name), entry(entry), primitiveKind(entry ? entry->primitive : Primitive::None) {}

Node::~Node() {
  setInputs({});
  for (Block *block : children)
    delete block;
  for (Value *result : results)
    destroy(result);
}

void Node::link(unsigned index) {
  useSlots[index] = operands[index]->useList.size();
  operands[index]->useList.push_back({this, index});
}

void Node::unlink(unsigned index) {
  auto &uses = operands[index]->useList;
  Use moved = uses[useSlots[index]] = uses.back();
  moved.user->useSlots[moved.index] = useSlots[index];
  uses.pop_back();
}

void Node::addInput(Value *value) {
  operands.push_back(value);
  useSlots.push_back(0);
  link(operands.size() - 1);
}

void Node::setInput(unsigned index, Value *value) {
  unlink(index);
  operands[index] = value;
  link(index);
}

void Node::setInputs(ArrayRef<Value *> values) {
  SmallVector<Value *> copy(values); // `values` may be a part of `operands`.
  for (unsigned index = 0; index < operands.size(); ++index)
    unlink(index);
  operands.clear();
  useSlots.clear();
  for (Value *value : copy)
    addInput(value);
}

void Node::removeInput(unsigned index) {
  for (unsigned later = index + 1; later < operands.size(); ++later)
    setInput(later - 1, operands[later]);
  unlink(operands.size() - 1);
  operands.pop_back();
  useSlots.pop_back();
}

Value *Node::addOutput(Type type) {
  Graph &graph = owner->graph();
  results.push_back(new (graph.storage->slabs.allocate<Value>()) Value(this, nullptr, results.size()));
  results.back()->type = graph.intern(std::move(type));
  return results.back();
}

void Node::removeOutput(unsigned index) {
  destroy(results[index]);
  results.erase(results.begin() + index);
  for (; index < results.size(); ++index)
    results[index]->position = index;
}

Block &Node::addBlock() { return *children.emplace_back(new Block(owner->graph(), this)); }

const Literal *Node::attribute(StringRef key) const {
  for (const Attribute &attribute : attributes)
    if (attribute.name == key)
      return &attribute.value;
  return nullptr;
}

void Node::setAttribute(StringRef key, Literal value) {
  auto found = llvm::find_if(attributes, [&](const Attribute &attribute) { return attribute.name == key; });
  if (found == attributes.end())
    attributes.push_back({key.str(), std::move(value)});
  else
    found->value = std::move(value);
}

static int64_t intOrDynamic(const Literal &literal) { return literal.isNone() ? Dynamic : literal.scalar()->toInt(); }

int64_t Node::intAttribute(StringRef key) const { return intOrDynamic(*attribute(key)); }

Ints Node::intsAttribute(StringRef key) const {
  return llvm::to_vector<6>(llvm::map_range(attribute(key)->sequence()->items, intOrDynamic));
}

StringRef Node::stringAttribute(StringRef key) const { return *attribute(key)->string(); }

void Node::moveTo(Block &block, Node *before) {
  owner->nodeList.remove(*this);
  block.place(*this, before);
}

void Node::erase() {
  --owner->graph().nodeCount;
  owner->nodeList.remove(*this);
  this->~Node();
  Slabs::release(this);
}

SmallVector<Value *> Node::capturedValues(KnownCaptures *known) const {
  bool isWorthKeeping = known && !children.empty() && primitive() != Primitive::Kernel;
  if (isWorthKeeping && known->contains(this))
    return known->at(this);
  llvm::SmallSetVector<Value *, 8> captured(operands.begin(), operands.end());
  for (const Block *block : children) {
    auto capture = [&](ArrayRef<Value *> values) {
      for (Value *value : values)
        if (value->block() != block)
          captured.insert(value);
    };
    for (const Node &child : block->nodes())
      child.children.empty() ? capture(child.operands) : capture(child.capturedValues(known));
    capture(block->results());
  }
  if (isWorthKeeping)
    known->try_emplace(this, captured.getArrayRef());
  return captured.takeVector();
}

Block::Block(Graph &graph, Node *parent)
    : owner(graph), parentNode(parent), returnNode(new Node(this, "prim::Return", nullptr)) {}

Block::~Block() {
  delete returnNode;
  // Last to first, so that every use goes before its value. Only a graph that fails to verify has other uses.
  auto dropUsers = [](ArrayRef<Value *> values) {
    for (const Value *value : values)
      while (!value->uses().empty())
        value->uses().back().user->setInputs({});
  };
  while (!nodeList.empty()) {
    dropUsers(nodeList.back().outputs());
    nodeList.back().erase();
  }
  dropUsers(parameters);
  for (Value *parameter : parameters)
    destroy(parameter);
}

Value *Block::addInput(Type type, std::string name) {
  Value *input =
      parameters.emplace_back(new (owner.storage->slabs.allocate<Value>()) Value(nullptr, this, parameters.size()));
  input->type = owner.intern(std::move(type));
  input->name = std::move(name);
  return input;
}

void Block::removeInput(unsigned index) {
  destroy(parameters[index]);
  parameters.erase(parameters.begin() + index);
  for (; index < parameters.size(); ++index)
    parameters[index]->position = index;
}

void Block::place(Node &node, Node *before) {
  node.owner = this;
  nodeList.insert(before && before != returnNode ? before->getIterator() : nodeList.end(), node);
}

Node &Block::create(StringRef kind, const Operator *op, Node *before) {
  // With its value and attributes, and what a pass keeps about it.
  constexpr int64_t BytesPerNode = 1024;
  if (owner.nodeCount == MaxNodes)
    throw Diagnostic(nodeList.empty() ? Location() : nodeList.back().location,
                     gradus::format("the graph has grown past the limit of {0} nodes", MaxNodes));
  claimMemory(BytesPerNode);
  auto *node = new (owner.storage->slabs.allocate<Node>()) Node(this, kind, op);
  ++owner.nodeCount;
  place(*node, before);
  return *node;
}

Node &Block::insert(StringRef kind, Node *before) { return create(owner.intern(kind), nullptr, before); }

Node &Block::insert(const Operator &op, Node *before) { return create(op.name(), &op, before); }

static void declareAlike(const Value &from, Value *to, ValueMap &map) {
  to->name = from.name;
  to->location = from.location;
  map[&from] = to;
}

static void copyInputs(const Node &from, Node &to, const ValueMap &map) {
  for (Value *input : from.inputs()) {
    Value *mapped = map.lookup(input);
    to.addInput(mapped ? mapped : input);
  }
  to.location = from.location;
}

static void copyBlock(const Block &from, Block &to, ValueMap &map) {
  for (const Value *input : from.inputs())
    declareAlike(*input, to.addInput(input->type), map);
  for (const Node &node : from.nodes())
    to.insertCopy(node, map);
  copyInputs(from.terminator(), to.terminator(), map);
}

Node &Block::insertCopy(const Node &node, ValueMap &map, Node *before) {
  Node &copy = node.op() ? insert(*node.op(), before) : insert(node.kind(), before);
  copy.scope = &node.parent()->graph() == &owner ? node.scope : owner.intern(node.scope);
  copy.attributes = node.attributes;
  if (node.subgraph)
    copy.subgraph = node.subgraph->clone();
  copyInputs(node, copy, map);
  for (const Block *block : node.blocks())
    copyBlock(*block, copy.addBlock(), map);
  for (const Value *output : node.outputs())
    declareAlike(*output, copy.addOutput(output->type), map);
  return copy;
}

void Block::walk(function_ref<void(Node &)> visit) const {
  for (Node &node : nodeList) {
    visit(node);
    for (const Block *block : node.blocks())
      block->walk(visit);
  }
}

Graph::Graph() : storage(std::make_unique<Storage>()), root(std::make_unique<Block>(*this)) {}

Graph::~Graph() = default;

void Graph::setBody(std::unique_ptr<Block> body) { root = std::move(body); }

std::unique_ptr<Graph> Graph::clone() const {
  auto copy = std::make_unique<Graph>();
  copy->version = version;
  copy->gradusVersion = gradusVersion;
  copy->sources = sources;
  ValueMap map;
  copyBlock(body(), copy->body(), map);
  return copy;
}

StringRef Graph::intern(StringRef text) { return text.empty() ? StringRef() : storage->saver.save(text); }

Type Graph::intern(Type type) {
  return type.isRanked() && type.rank() > 0 ? *storage->types.insert(std::move(type)).first : type;
}

} // namespace gradus
