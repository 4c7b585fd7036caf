#include "ir/Drawing.h"

#include "ir/text/LiteralText.h"
#include "ir/text/Names.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/Support/JSON.h"

namespace gradus {
namespace {

constexpr size_t LongestPart = 48;
constexpr size_t MostParts = 16;
constexpr int64_t MostElements = 8;

constexpr StringRef BoundaryStyle = R"(style="filled,rounded", fillcolor="#dcebf7")";
constexpr StringRef NodeStyle = R"(fillcolor="#ffffff")";
constexpr StringRef ControlStyle = R"(fillcolor="#fdeccd")";

std::string shorten(StringRef text) {
  return text.size() > LongestPart ? text.take_front(LongestPart).str() + "..." : text.str();
}

/// For dotted paths, whose end says most.
std::string shortenFront(StringRef text) {
  return text.size() > LongestPart ? "..." + text.take_back(LongestPart).str() : text.str();
}

std::string joinSome(ArrayRef<std::string> parts, StringRef separator) {
  return llvm::join(parts.take_front(MostParts), separator) + (parts.size() > MostParts ? separator.str() + "..." : "");
}

/// A DOT string whose lines are centred. Graphviz reads both backslashes and HTML entities in one.
std::string quote(StringRef text) {
  std::string result = "\"";
  for (char c : llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text))
    if (c == '\n')
      result += "\\n";
    else if (c == '&')
      result += "&amp;";
    else if (c == '"' || c == '\\')
      result += {'\\', c};
    else
      result += llvm::isASCII(c) && !llvm::isPrint(c) ? '?' : c;
  return result + '"';
}

std::string describe(const Literal &literal, const Type *declared = nullptr) {
  if (const Tensor *tensor = literal.tensor(); tensor && tensor->numel() > MostElements)
    return gradus::format("{0}", Type::of(*tensor));
  std::string text;
  llvm::raw_string_ostream out(text);
  printLiteral(out, literal, literal.tensor() ? declared : nullptr);
  return shorten(StringRef(text).trim());
}

/// Without strides, device and `requires_grad`.
std::string describe(const Type &type) {
  if (type.is(Type::Kind::Class))
    return shorten(StringRef(type.names()[0]).substr(type.names()[0].rfind('.') + 1));
  return shorten(gradus::format("{0}", type.isRanked() ? type.plain() : type));
}

class GraphDrawer {
public:
  GraphDrawer(const Graph &graph, raw_ostream &out, size_t &lastId) : out(out), lastId(lastId), names(graph) {}

  /// Gives the box of the block's results.
  size_t drawBlock(const Block &block) {
    for (const Value *input : block.inputs())
      boxes[input] = box(declaration(input), BoundaryStyle);
    for (const Node &node : block.nodes())
      if (std::optional<std::string> text = inlineText(node))
        inlined[node.output()] = std::move(*text);
      else
        drawNode(node);
    size_t results = box((block.parent() ? "yield " : "return ") + arguments(block.results()), BoundaryStyle);
    connect(block.results(), results);
    return results;
  }

  /// Edges go last, since a frame takes in every box that is named inside it.
  std::string edges;

private:
  size_t box(StringRef label, StringRef style) {
    out << "  n" << ++lastId << " [label=" << quote(label) << ", " << style << "];\n";
    return lastId;
  }

  std::string reference(const Value *value) const {
    auto found = inlined.find(value);
    return found != inlined.end() ? found->second : "%" + shorten(names[value]);
  }

  std::string declaration(const Value *value) const { return reference(value) + " : " + describe(value->type); }

  std::string list(ArrayRef<Value *> values) const {
    std::vector<std::string> parts;
    for (const Value *value : values.take_front(MostParts + 1))
      parts.push_back(reference(value));
    return joinSome(parts, ", ");
  }

  std::string arguments(ArrayRef<Value *> values) const { return "(" + list(values) + ")"; }

  /// What stands for the node's result in its users' boxes, if it needs no box of its own.
  std::optional<std::string> inlineText(const Node &node) const {
    if (node.outputs().size() != 1)
      return std::nullopt;
    if (node.kind() == "prim::Constant")
      return node.attributes.empty() ? "None" : describe(node.attributes[0].value, &node.output()->type);
    if (node.kind() == "prim::GetAttr" && inlined.contains(node.input(0)))
      return shortenFront(reference(node.input(0)) + "." + node.stringAttribute("name").str());
    if (node.kind() == "prim::GetAttr" && !node.input(0)->node())
      return shortenFront(node.stringAttribute("name"));
    if (node.kind() == "prim::Uninitialized")
      return "_";
    bool isOfConstants = llvm::all_of(node.inputs(), [&](const Value *input) { return inlined.contains(input); });
    if (node.kind() == "prim::ListConstruct" && isOfConstants && !node.inputs().empty())
      return shorten("[" + list(node.inputs()) + "]");
    return std::nullopt;
  }

  void connect(ArrayRef<Value *> values, size_t user) {
    llvm::SmallDenseSet<size_t> connected;
    for (const Value *value : values)
      if (size_t source = boxes.lookup(value); source && connected.insert(source).second)
        edges += gradus::format("  n{0} -> n{1};\n", source, user);
  }

  void frame(StringRef title, size_t owner, function_ref<size_t()> drawInside) {
    out << "  subgraph cluster" << ++lastId << " {\n  label=" << quote(title) << ";\n";
    edges += gradus::format("  n{0} -> n{1} [style=dashed];\n", drawInside(), owner);
    out << "  }\n";
  }

  void drawNode(const Node &node) {
    std::vector<std::string> lines = {shorten(node.kind()) + arguments(node.inputs())};
    for (const Attribute &attribute : node.attributes)
      lines.push_back(shorten(attribute.name) + "=" + describe(attribute.value));
    for (const Value *output : node.outputs())
      lines.push_back(declaration(output));
    size_t id = box(joinSome(lines, "\n"), node.blocks().empty() && !node.subgraph ? NodeStyle : ControlStyle);
    connect(node.inputs(), id);
    for (const Value *output : node.outputs())
      boxes[output] = id;

    for (const Block *block : node.blocks()) {
      StringRef branch = block == node.blocks()[0] ? "then" : "else";
      frame(node.kind() == "prim::If" ? branch : node.kind(), id, [&] { return drawBlock(*block); });
    }
    if (node.subgraph) {
      GraphDrawer inner(*node.subgraph, out, lastId);
      frame(node.kind(), id, [&] { return inner.drawBlock(node.subgraph->body()); });
      edges += inner.edges;
    }
  }

  raw_ostream &out;
  size_t &lastId;
  UniqueNames names;
  llvm::DenseMap<const Value *, size_t> boxes;
  llvm::DenseMap<const Value *, std::string> inlined;
};

} // namespace

void draw(const Graph &graph, raw_ostream &out) {
  out << R"(digraph {
  graph [fontname="Helvetica", fontsize=10, labeljust=l, style=rounded, color="#999999", ranksep=0.3];
  node [fontname="Helvetica", fontsize=10, shape=box, style=filled, color="#555555"];
  edge [color="#555555", arrowsize=0.7];
)";
  size_t lastId = 0;
  GraphDrawer drawer(graph, out, lastId);
  drawer.drawBlock(graph.body());
  out << drawer.edges << "}\n";
}

} // namespace gradus
