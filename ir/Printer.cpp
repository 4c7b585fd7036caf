#include "ir/Printer.h"

#include "ir/text/LiteralText.h"
#include "ir/text/Names.h"

namespace gradus {
namespace {

class GraphPrinter {
public:
  GraphPrinter(const Graph &graph, raw_ostream &out) : graph(graph), out(out), names(graph) {}

  void print() {
    out << "graph(";
    declarations(graph.body().inputs(), ",\n      ");
    out << "):\n";
    body(graph.body(), 2, "return ");
    for (auto [index, owner] : llvm::enumerate(subgraphOwners)) {
      out << "with " << owner->kind() << '_' << index << " = ";
      GraphPrinter(*owner->subgraph, out).print();
    }
  }

private:
  void declarations(ArrayRef<Value *> values, StringRef separator) {
    llvm::ListSeparator between(separator);
    for (const Value *value : values) {
      printName(out << between, names[value]);
      out << " : " << value->type;
    }
  }

  void uses(ArrayRef<Value *> values) {
    out << '(';
    llvm::interleaveComma(values, out, [&](const Value *value) { printName(out, names[value]); });
    out << ')';
  }

  void attributes(const Node &node) {
    bool isOpen = false;
    for (const Attribute &attribute : node.attributes) {
      if (attribute.name == PythonArguments)
        continue;
      out << (std::exchange(isOpen, true) ? ", " : "[") << attribute.name << '=';
      bool isResult = attribute.name == "value" && node.outputs().size() == 1 && node.kind().ends_with("::Constant");
      printLiteral(out, attribute.value, isResult ? &node.output()->type : nullptr);
    }
    if (isOpen)
      out << ']';
    if (const Literal *arguments = node.attribute(PythonArguments))
      printLiteral(out, *arguments);
  }

  void statement(const Node &node, unsigned indent) {
    out.indent(indent);
    declarations(node.outputs(), ", ");
    out << " = " << node.kind();
    if (node.subgraph) {
      out << '_' << subgraphOwners.size();
      subgraphOwners.push_back(&node);
    }
    attributes(node);
    uses(node.inputs());
    if (!node.scope.empty())
      out << ", scope: " << node.scope;
    out << '\n';
    for (auto [index, block] : llvm::enumerate(node.blocks())) {
      out.indent(indent + 2) << "block" << index << '(';
      declarations(block->inputs(), ", ");
      out << "):\n";
      body(*block, indent + 4, "-> ");
    }
  }

  void body(const Block &block, unsigned indent, StringRef terminator) {
    for (const Node &node : block.nodes())
      statement(node, indent);
    out.indent(indent) << terminator;
    uses(block.results());
    out << '\n';
  }

  const Graph &graph;
  raw_ostream &out;
  UniqueNames names;
  std::vector<const Node *> subgraphOwners;
};

bool hasGradusOperators(const Graph &graph) {
  bool found = false;
  graph.body().walk([&](Node &node) {
    found = found || node.kind().starts_with("gradus::") || (node.subgraph && hasGradusOperators(*node.subgraph));
  });
  return found;
}

} // namespace

void print(const Graph &graph, raw_ostream &out) {
  out << "version " << graph.version << '\n';
  if (hasGradusOperators(graph))
    out << "gradus " << graph.gradusVersion << '\n';
  GraphPrinter(graph, out).print();
}

} // namespace gradus
