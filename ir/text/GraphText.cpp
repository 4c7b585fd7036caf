#include "ir/text/GraphText.h"

#include "ir/text/LiteralText.h"
#include "ir/text/TypeText.h"

#include "llvm/ADT/CachedHashString.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/MapVector.h"

namespace gradus {
namespace {

using Kind = Type::Kind;

/// The type of a constant that was written without one.
Type typeOf(const Literal &literal) {
  if (const Scalar *scalar = literal.scalar())
    return Type::number(scalar->dtype());
  if (const Tensor *tensor = literal.tensor())
    return Type::of(*tensor);
  if (literal.isNone() || literal.string())
    return Type(literal.isNone() ? Kind::None : Kind::Str);
  const Literal::Sequence *sequence = literal.sequence();
  if (!sequence || sequence->kind == Literal::Sequence::Dict)
    return {};
  if (sequence->kind == Literal::Sequence::List)
    return Type(Kind::List, {sequence->items.empty() ? Type(Kind::Int) : typeOf(sequence->items[0])});
  std::vector<Type> elements;
  for (const Literal &item : sequence->items)
    elements.push_back(typeOf(item));
  return Type(Kind::Tuple, std::move(elements));
}

/// The length of the type at the start of `text`, if it is written as PyTorch writes types.
size_t guessTypeLength(StringRef text) {
  int64_t depth = 0;
  return text
      .take_until([&](char c) {
        depth += (c == '(' || c == '[') - (c == ')' || c == ']');
        return depth < 0 || c == '\n' || c == '#' || (depth == 0 && (c == ' ' || c == ',' || c == '='));
      })
      .size();
}

class GraphParser {
public:
  GraphParser(Scanner &in, Graph &graph, int outerDepth) : in(in), graph(graph), outerDepth(outerDepth) {}

  void parse() {
    if (!in.consumeWord("graph"))
      in.failExpecting("'graph('");
    parseBlock(graph.body());
    while (subgraphsRead < subgraphOwners.size())
      parseSubgraph();
  }

private:
  struct Declaration {
    StringRef name;
    Location location;
    std::optional<Type> type;
  };
  struct Definition {
    Value *value;
    size_t depth;
  };
  /// A block that is being read, and the node being read in it, whose outputs cannot be used yet.
  struct Frame {
    Block *block;
    Node *node = nullptr;
  };

  // Names

  StringRef quotedName() { return graph.intern(in.quoted()); }

  /// Takes the name that ends after `length` characters at the latest.
  StringRef takeName(size_t length) {
    StringRef name = in.rest().take_front(length).rtrim(" \t\r");
    if (name.empty() || Scanner::isBlank(name.front()))
      in.failExpecting("a name after '%'");
    in.advance(name.size());
    return name;
  }

  /// The text that a name cannot reach past.
  StringRef nameBound(bool stopAtType) const {
    StringRef text = in.rest();
    size_t length = 0;
    for (; length < text.size(); ++length) {
      char c = text[length];
      if (c == ',' || c == ')' || c == '\n' || (c == '#' && length && Scanner::isBlank(text[length - 1])))
        break;
      if (c == ' ' && stopAtType && text.substr(length).starts_with(" : "))
        break;
    }
    return text.take_front(length);
  }

  /// PyTorch always prints ` : ` after a name, which may hold nearly anything. By hand, `:` or `=` ends one.
  StringRef declaredName() {
    if (in.here() == '"')
      return quotedName();
    StringRef bound = nameBound(true);
    bool isPrinted = in.rest().substr(bound.size()).starts_with(" : ") && !bound.contains('(') && !bound.contains("::");
    return takeName(isPrinted ? bound.size() : std::min(bound.find_first_of(":="), bound.size()));
  }

  void define(Value *value, const Declaration &declaration) {
    value->name = declaration.name;
    value->location = declaration.location;
    auto [entry, isNew] =
        values.try_emplace(llvm::CachedHashStringRef(declaration.name), Definition{value, frames.size() - 1});
    if (!isNew)
      failWithNote(value->location, gradus::format("%{0} is defined twice", value->name), *entry->second.value);
  }

  [[noreturn]] static void failWithNote(Location location, std::string text, const Value &value) {
    Diagnostic diagnostic(location, std::move(text));
    diagnostic.note(value.location, gradus::format("%{0} is defined here", value.name));
    throw diagnostic;
  }

  Value *parseUse() {
    Location start = in.location();
    if (!in.consume('%'))
      in.failExpecting("a value such as %x (a number needs a prim::Constant of its own)");
    StringRef name = in.here() == '"' ? quotedName() : takeName(nameBound(false).size());
    auto found = values.find(llvm::CachedHashStringRef(name));
    if (found == values.end())
      failAt(start, "%{0} is not defined", name);
    auto [value, depth] = found->second;
    if (depth >= frames.size() || frames[depth].block != value->block())
      failWithNote(start, gradus::format("%{0} is used outside the block that defines it", name), *value);
    if (value->node() && value->node() == frames[depth].node)
      failAt(start, "%{0} is used by the node that defines it", name);
    return value;
  }

  void parseUses(Node &user) {
    in.expect('(', "before the values");
    in.list(')', "the values", [&] { user.addInput(parseUse()); });
  }

  // Declarations

  /// A graph repeats a few types many times, so each spelling is read once.
  Type parseRepeatedType() {
    in.peek();
    StringRef spelling = in.rest().take_front(guessTypeLength(in.rest()));
    if (auto found = types.find(spelling); found != types.end()) {
      in.advance(spelling.size());
      return found->second;
    }
    Type type = parseType(in);
    if (in.rest().data() == spelling.end())
      types.try_emplace(spelling, type);
    return type;
  }

  Declaration parseDeclaration() {
    Declaration declaration{{}, in.location(), {}};
    if (!in.consume('%'))
      in.failExpecting("a name such as %x");
    declaration.name = declaredName();
    if (in.consume(':'))
      declaration.type = parseRepeatedType();
    return declaration;
  }

  /// A value that only passes others on takes their type when it has none written, unless they are tensors.
  Type carriedType(const Node &node, size_t index) const {
    const Value *source = nullptr;
    if (node.kind() == "prim::Loop" && index + 2 < node.inputs().size())
      source = node.input(index + 2);
    else if (node.kind() == "prim::If" && !node.blocks().empty() && index < node.blocks()[0]->results().size())
      source = node.blocks()[0]->results()[index];
    return source && !source->type.is(Kind::Tensor) ? source->type : anyTensor;
  }

  Type impliedInputType(const Block &block) const {
    if (!block.parent() || block.parent()->kind() != "prim::Loop")
      return anyTensor;
    return block.inputs().empty() ? Type(Kind::Int) : carriedType(*block.parent(), block.inputs().size() - 1);
  }

  Type impliedOutputType(const Node &node, size_t index) const {
    if (node.kind() != "prim::Constant")
      return carriedType(node, index);
    const Literal *value = node.attribute("value");
    return typeOf(value ? *value : Literal());
  }

  // Nodes

  StringRef parseOperatorName() {
    const char *start = (in.peek(), in.rest().data());
    if (in.consume('^')) {
      if (in.takeWhile([](char c) { return !StringRef("[( \t\r\n#").contains(c); }).empty())
        in.failExpecting("a Python function's name");
      return in.since(start);
    }
    size_t space = in.peekWord().size();
    if (space == 0 || !in.rest().substr(space).starts_with("::"))
      in.failExpecting("an operator such as aten::add");
    in.advance(space + 2);
    if (in.takeWhile(Scanner::isWordCharacter).empty())
      in.failExpecting("the operator's name after '::'");
    return in.since(start);
  }

  /// `prim::fork` for `prim::fork_0`; else `name`.
  static StringRef withoutSubgraphNumber(StringRef name) {
    if (!llvm::isDigit(name.back()) || !name.starts_with("prim::"))
      return name;
    StringRef stem = name.rtrim("0123456789");
    return stem.consume_back("_") && !stem.ends_with(":") ? stem : name;
  }

  void parseAttributes(Node &node, const Type *resultType) {
    llvm::SmallDenseSet<StringRef, 8> seen;
    in.list(']', "the attributes", [&] {
      Location start = in.location();
      StringRef name = in.word();
      if (name.empty())
        in.failExpecting("an attribute's name");
      if (!seen.insert(name).second)
        failAt(start, "the attribute '{0}' is given twice", name);
      in.expect('=', "after the attribute's name");
      node.attributes.push_back({name.str(), parseAttributeValue(in, name, name == "value" ? resultType : nullptr)});
    });
  }

  /// The literals are Python's `repr` of anything, so only the start of the values tells where they end.
  void parsePythonArguments(Node &node) {
    StringRef text = (in.peek(), in.rest());
    size_t length = 0;
    auto endsHere = [&] { return text.substr(length).starts_with(")(%") || text.substr(length).starts_with(")()"); };
    while (length < text.size() && text[length] != '\n' && !endsHere())
      ++length;
    if (!text.starts_with("(") || !endsHere())
      in.failExpecting("a Python function's literals and values, as in ^f(2.0)(%x)");
    node.attributes.push_back({PythonArguments.str(), Literal::Opaque{text.take_front(length + 1).str()}});
    in.advance(length + 1);
  }

  void parseScope(Node &node) {
    if (!in.consumeWord("scope"))
      in.failExpecting("'scope:'");
    in.expect(':', "after scope");
    in.skipBlanks();
    char previous = ' ';
    StringRef scope =
        in.takeWhile([&](char c) { return c != '\n' && !(Scanner::isBlank(std::exchange(previous, c)) && c == '#'); });
    node.scope = graph.intern(scope.rtrim(" \t\r"));
  }

  void parseNode(Block &block) {
    SmallVector<Declaration, 2> outputs;
    if (!in.consume('=')) {
      do
        outputs.push_back(parseDeclaration());
      while (in.consume(','));
      in.expect('=', "after the node's outputs");
    }
    Location start = in.location();
    StringRef name = parseOperatorName();
    Node &node = block.insert(withoutSubgraphNumber(name));
    node.location = start;
    frames.back().node = &node;
    if (node.kind().size() != name.size() && !subgraphOwners.insert({name, &node}).second)
      failAt(start, "{0} is used twice; each node has a subgraph of its own", name);
    for (const Declaration &output : outputs)
      define(node.addOutput(output.type ? *output.type : anyTensor), output);

    if (in.consume('[')) {
      bool isTypedConstant = outputs.size() == 1 && outputs[0].type && name.ends_with("::Constant");
      parseAttributes(node, isTypedConstant ? &*outputs[0].type : nullptr);
    }
    if (name.front() == '^')
      parsePythonArguments(node);
    parseUses(node);
    if (in.consume(','))
      parseScope(node);
    while (in.peek() == 'b' && in.peekWord().starts_with("block")) {
      if (std::string label = gradus::format("block{0}", node.blocks().size()); !in.consumeWord(label))
        in.failExpecting(gradus::format("'{0}'", label));
      parseBlock(node.addBlock());
    }

    for (auto [index, output] : llvm::enumerate(outputs))
      if (!output.type)
        node.output(index)->type = impliedOutputType(node, index);
    frames.back().node = nullptr;
  }

  // Blocks

  /// From the `(` of the inputs through the results.
  void parseBlock(Block &block) {
    checkNesting(in, outerDepth + frames.size());
    frames.push_back({&block});
    in.expect('(', "before the inputs");
    in.list(')', "the inputs", [&] {
      Declaration input = parseDeclaration();
      define(block.addInput(input.type ? *input.type : impliedInputType(block)), input);
    });
    in.expect(':', "after the inputs");
    while (in.peek() == '%' || in.peek() == '=')
      parseNode(block);
    block.terminator().location = in.location();
    if (block.parent() ? !in.consumeHere("->") : !in.consumeWord("return"))
      in.failExpecting(block.parent() ? "a node or '-> (...)'" : "a node or 'return (...)'");
    parseUses(block.terminator());
    frames.pop_back();
  }

  /// A subgraph's own subgraphs follow it at once, and are numbered from 0 again.
  void parseSubgraph() {
    if (!in.consumeWord("with")) {
      auto [name, owner] = *llvm::find_if(subgraphOwners, [](const auto &entry) { return !entry.second->subgraph; });
      failAt(owner->location, "{0} needs its body after the return: with {0} = graph(...)", name);
    }
    Location start = in.location();
    StringRef name = parseOperatorName();
    Node *owner = subgraphOwners.lookup(name);
    if (!owner || owner->subgraph)
      failAt(start, owner ? "{0} has a body already" : "no node of the graph above is {0}", name);
    in.expect('=', "after the subgraph's name");
    owner->subgraph = std::make_shared<Graph>();
    owner->subgraph->version = graph.version;
    owner->subgraph->gradusVersion = graph.gradusVersion;
    owner->subgraph->sources = graph.sources;
    int depth = outerDepth;
    for (const Node *node = owner; node; node = node->parent()->parent())
      ++depth;
    GraphParser(in, *owner->subgraph, depth).parse();
    ++subgraphsRead;
  }

  Scanner &in;
  Graph &graph;
  int outerDepth;
  const Type anyTensor;
  std::vector<Frame> frames;
  llvm::DenseMap<llvm::CachedHashStringRef, Definition> values;
  llvm::DenseMap<StringRef, Type> types;
  llvm::MapVector<StringRef, Node *> subgraphOwners;
  size_t subgraphsRead = 0;
};

} // namespace

void parseGraph(Scanner &in, Graph &graph) { GraphParser(in, graph, 0).parse(); }

} // namespace gradus
