#pragma once

#include "ir/Diagnostic.h"
#include "ir/Literal.h"
#include "ir/Primitive.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/ilist_node.h"
#include "llvm/ADT/simple_ilist.h"

namespace gradus {

class Block;
class Graph;
class Node;
class Operator;

/// PyTorch's last operator version, which a file without a `version` line has.
inline constexpr int64_t CurrentVersion = 10;
/// The version of the `gradus::` operators.
inline constexpr int64_t CurrentGradusVersion = 1;
/// The nodes that a graph may hold at once, in its blocks too. Inserting one more throws a `Diagnostic`.
inline constexpr int64_t MaxNodes = int64_t{1} << 22;

struct Use {
  Node *user;
  unsigned index;
};

/// An SSA value: an output of a node, or an input of a block.
class Value {
public:
  Type type;
  /// Without the `%`. It may be empty or taken by another value: the printer makes names unique.
  std::string name;
  /// Where the name was declared.
  Location location;

  Value(const Value &) = delete;
  Value &operator=(const Value &) = delete;

  /// The defining node; null for a block's input.
  Node *node() const { return definer; }
  Block *block() const;
  /// The position among the node's outputs or the block's inputs.
  unsigned index() const { return position; }
  /// In no particular order. A block's results are used by its terminator.
  ArrayRef<Use> uses() const { return useList; }
  void replaceAllUsesWith(Value *other);
  /// The tensor of a `prim::Constant`, else null.
  const Tensor *constantTensor() const;
  /// What defines this value; `Primitive::None` for a block's input.
  Primitive primitive() const;

private:
  friend class Block;
  friend class Node;
  Value(Node *definer, Block *owner, unsigned position) : definer(definer), owner(owner), position(position) {}

  Node *definer;
  Block *owner;
  unsigned position;
  SmallVector<Use, 1> useList;
};

struct Attribute {
  std::string name;
  Literal value;

  bool operator==(const Attribute &) const = default;
};

using ValueMap = llvm::DenseMap<const Value *, Value *>;
using KnownCaptures = llvm::DenseMap<const Node *, SmallVector<Value *>>;

/// One operation. A block owns it from `Block::insert` until `erase`.
class Node : public llvm::ilist_node<Node> {
public:
  Location location;
  /// The module that the node came from; owned by the graph (`Graph::intern`).
  StringRef scope;
  std::vector<Attribute> attributes;
  /// The graph that is printed after the return: `with prim::fork_0 = graph(...)`.
  std::shared_ptr<Graph> subgraph;

  Node(const Node &) = delete;
  Node &operator=(const Node &) = delete;

  /// `aten::add`, without a subgraph's `_0`.
  StringRef kind() const { return name; }
  /// The entry of a node that a `Builder` made, as all are after `specialize`; else null.
  const Operator *op() const { return entry; }
  Primitive primitive() const { return primitiveKind; }
  Block *parent() const { return owner; }

  ArrayRef<Value *> inputs() const { return operands; }
  Value *input(unsigned index) const { return operands[index]; }
  void addInput(Value *value);
  void setInput(unsigned index, Value *value);
  void setInputs(ArrayRef<Value *> values);
  void removeInput(unsigned index);

  ArrayRef<Value *> outputs() const { return results; }
  Value *output(unsigned index = 0) const { return results[index]; }
  Value *addOutput(Type type);
  /// The output must have no uses.
  void removeOutput(unsigned index);

  ArrayRef<Block *> blocks() const { return children; }
  Block &addBlock();

  /// Null if there is no such attribute.
  const Literal *attribute(StringRef key) const;
  void setAttribute(StringRef key, Literal value);
  // For attributes that a schema guarantees. A size that is an operand reads as `Dynamic`.
  int64_t intAttribute(StringRef key) const;
  Ints intsAttribute(StringRef key) const;
  StringRef stringAttribute(StringRef key) const;

  /// Moves the node into `block`, before `before` or else to the end.
  void moveTo(Block &block, Node *before = nullptr);
  /// The outputs must have no uses.
  void erase();
  /// The values from outside that this node or anything in its blocks reads, each once, in order of first use. Who asks
  /// at every level of an unchanging graph passes `known`, so that nested blocks are gone through once.
  SmallVector<Value *> capturedValues(KnownCaptures *known = nullptr) const;

private:
  friend class Block;
  Node(Block *owner, StringRef name, const Operator *entry);
  ~Node();
  void link(unsigned index);
  void unlink(unsigned index);

  Block *owner;
  StringRef name;
  const Operator *entry;
  Primitive primitiveKind;
  SmallVector<Value *, 3> operands;
  SmallVector<unsigned, 3> useSlots; ///< Each operand's place in its value's use list, so that unlinking is O(1).
  SmallVector<Value *, 1> results;
  SmallVector<Block *, 0> children;
};

/// Inputs, nodes in order, and results. A node sees the values defined before it, here and in the blocks around.
class Block {
public:
  explicit Block(Graph &graph, Node *parent = nullptr);
  ~Block();
  Block(const Block &) = delete;
  Block &operator=(const Block &) = delete;

  Graph &graph() const { return owner; }
  /// Null for a graph's body.
  Node *parent() const { return parentNode; }

  ArrayRef<Value *> inputs() const { return parameters; }
  Value *addInput(Type type, std::string name = {});
  /// The input must have no uses.
  void removeInput(unsigned index);

  /// The `prim::Return` node whose inputs are the results. It is not among `nodes()`.
  Node &terminator() const { return *returnNode; }
  ArrayRef<Value *> results() const { return returnNode->inputs(); }

  llvm::simple_ilist<Node> &nodes() const { return nodeList; }
  /// A node with no inputs or outputs yet, before `before` or else at the end.
  Node &insert(StringRef kind, Node *before = nullptr);
  Node &insert(const Operator &op, Node *before = nullptr);
  /// Copies a node of any graph, with its blocks. Inputs go through `map` where it has them; outputs are added to it.
  Node &insertCopy(const Node &node, ValueMap &map, Node *before = nullptr);
  /// Visits every node, in nested blocks too, a node before its blocks. The visitor must not erase nodes.
  void walk(function_ref<void(Node &)> visit) const;

private:
  friend class Node;
  Node &create(StringRef kind, const Operator *op, Node *before);
  void place(Node &node, Node *before);

  Graph &owner;
  Node *parentNode;
  SmallVector<Value *, 2> parameters;
  mutable llvm::simple_ilist<Node> nodeList;
  Node *returnNode;
};

class Graph {
public:
  int64_t version = CurrentVersion;
  int64_t gradusVersion = CurrentGradusVersion;
  /// What the locations point into.
  std::vector<std::shared_ptr<const Source>> sources;

  Graph();
  ~Graph();
  Graph(const Graph &) = delete;
  Graph &operator=(const Graph &) = delete;

  Block &body() const { return *root; }
  /// For passes that build a new body beside the old one.
  void setBody(std::unique_ptr<Block> body);
  std::unique_ptr<Graph> clone() const;
  /// A copy of `text` that lives as long as the graph.
  StringRef intern(StringRef text);
  /// An equal type that other values may share. Even a large graph has few, which then stay in the caches.
  Type intern(Type type);

private:
  friend class Block;
  friend class Node;
  struct Storage;
  int64_t nodeCount = 0;
  std::unique_ptr<Storage> storage;
  std::unique_ptr<Block> root;
};

} // namespace gradus
