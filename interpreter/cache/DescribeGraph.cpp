#include "interpreter/cache/DescribeGraph.h"

#include "ir/Operator.h"

namespace gradus {
namespace {

class Describer {
public:
  explicit Describer(Archive &archive) : archive(archive) {}

  void describe(const Graph &graph) {
    archive(graph.version, graph.gradusVersion);
    describe(graph.body());
  }

private:
  void describe(const Block &block) {
    declare(block.inputs());
    archive(block.nodes().size());
    for (const Node &node : block.nodes())
      describe(node);
    describe(block.terminator());
  }

  void describe(const Node &node) {
    archive(node.kind().str(), node.op() ? node.op()->schema.text : "", node.location, node.scope.str(),
            node.inputs().size(), node.attributes.size(), node.blocks().size());
    for (const Value *input : node.inputs())
      archive(numbers.lookup(input));
    for (const auto &[name, value] : node.attributes) {
      archive(name);
      describe(value);
    }
    for (const Block *block : node.blocks())
      describe(*block);
    if (archive.pass(node.subgraph != nullptr))
      describe(*node.subgraph);
    declare(node.outputs());
  }

  void describe(const Literal &literal) {
    if (const Scalar *scalar = literal.scalar())
      archive('n', *scalar);
    else if (const std::string *text = literal.string())
      archive('s', *text);
    else if (const Literal::Opaque *opaque = literal.opaque())
      archive('o', opaque->text);
    else if (const Type *type = literal.type())
      archive('y', *type);
    else if (const Tensor *tensor = literal.tensor())
      archive('t', *tensor);
    else if (const Literal::Sequence *sequence = literal.sequence())
      describe(*sequence);
    else
      archive('-');
  }

  void describe(const Literal::Sequence &sequence) {
    archive('q', sequence.kind, sequence.items.size());
    for (const Literal &item : sequence.items)
      describe(item);
  }

  void declare(ArrayRef<Value *> values) {
    archive(values.size());
    for (const Value *value : values) {
      numbers.try_emplace(value, numbers.size());
      archive(value->type, value->name, value->location);
    }
  }

  Archive &archive;
  llvm::DenseMap<const Value *, uint32_t> numbers;
};

} // namespace

void describeGraph(Archive &archive, const Graph &graph) {
  archive(graph.sources.size());
  for (const std::shared_ptr<const Source> &source : graph.sources)
    archive(source->name, source->text);
  Describer(archive).describe(graph);
}

} // namespace gradus
