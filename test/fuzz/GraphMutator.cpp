// Few changes of bytes leave a graph that parses. These changes do, so they reach the operators and the passes.

#include "ir/Operator.h"
#include "test/fuzz/Fuzzing.h"

#include "llvm/ADT/StringExtras.h"

namespace gradus::fuzzing {
namespace {

using Kind = Type::Kind;

class GraphMutation : public Mutation {
public:
  using Mutation::Mutation;

  void apply() {
    switch (below(12)) {
    case 0:
    case 1: return changeBytes(text);
    case 2:
    case 3:
    case 4:
    case 5: return changeNumber(text);
    case 6: return changeName();
    case 7: return changeOperator();
    case 8: return changeInputType();
    case 9: text = "graph():\n  return ()"; [[fallthrough]];
    default: return addCall();
    }
  }

private:
  /// The words that start with one of `starts`.
  std::vector<StringRef> find(ArrayRef<StringRef> starts) const {
    std::vector<StringRef> words;
    for (StringRef start : starts)
      for (size_t at = 0; (at = text.find(start, at)) != std::string::npos; ++at)
        words.push_back(StringRef(text).slice(at, text.find_first_of(" ,()[\n", at + start.size())));
    return words;
  }

  void replace(StringRef word, const std::string &by) { text.replace(word.data() - text.data(), word.size(), by); }

  void changeName() {
    if (std::vector<StringRef> names = find({"%"}); !names.empty())
      replace(oneOf(names), oneOf(names).str());
  }

  /// Neighbours in the table have alike arguments.
  void changeOperator() {
    constexpr size_t Reach = 30;
    std::vector<StringRef> names = find({"aten::", "gradus::"});
    if (names.empty())
      return;
    StringRef name = oneOf(names);
    ArrayRef<const Operator *> all = allOperators();
    size_t position = llvm::find_if(all, [&](const Operator *op) { return op->name() == name; }) - all.begin();
    replace(name, all[(position + all.size() + below(2 * Reach) - Reach) % all.size()]->name().str());
  }

  void changeInputType() {
    size_t end = text.find("):");
    std::vector<StringRef> types = find({"Float(", "Long(", "Bool(", "Half(", "Double("});
    std::erase_if(types, [&](StringRef type) { return type.data() - text.data() >= end; });
    if (types.empty())
      return;
    size_t start = oneOf(types).data() - text.data();
    text.replace(start, text.find(')', start) + 1 - start, tensorType());
  }

  std::string tensorType() {
    std::vector<std::string> sizes(below(4) ? rank : below(5));
    for (std::string &size : sizes)
      size = below(30) == 0 ? "*" : std::to_string(below(6) ? side : integer() & INT64_MAX);
    DType dtype = below(3) ? DType::Float : below(2) ? DType::Long : oneOf(allDTypes());
    return gradus::format("{0}({1})", dtype, llvm::join(sizes, ", "));
  }

  std::string literal(const Type &type, int64_t length) {
    constexpr StringRef Floats[] = {"0.", "0.5", "1.", "2.", "-1.5", "1e-30", "1e30", "1e308", "inf", "-inf", "nan"};
    constexpr StringRef Strings[] = {"",      "sum",  "mean",    "amax",  "add",   "max",
                                     "set",   "none", "tanh",    "trunc", "floor", "same",
                                     "valid", "left", "reflect", "ij",    "ij,jk", "...i,i->..."};
    switch (type.kind()) {
    case Kind::Scalar: return literal(Type(below(2) ? Kind::Int : Kind::Float), 0);
    case Kind::Int: return std::to_string(integer());
    case Kind::Float: return oneOf(Floats).str();
    case Kind::Bool: return below(2) ? "True" : "False";
    case Kind::Str: return "\"" + oneOf(Strings).str() + "\"";
    case Kind::Optional: return below(2) ? "None" : literal(type.elements()[0], length);
    case Kind::List: {
      std::vector<std::string> items(length ? length : below(2) ? rank : below(5));
      for (std::string &item : items)
        item = literal(type.elements()[0], 0);
      return "[" + llvm::join(items, ", ") + "]";
    }
    default: return "None";
    }
  }

  static bool holdsTensors(const Type &type) {
    return type.is(Kind::Tensor) || llvm::any_of(type.elements(), holdsTensors);
  }

  std::string newName() { return gradus::format("%m{0}", below(100'000)); }

  std::string argument(const Type &type, int64_t length) {
    if (type.is(Kind::Optional))
      return argument(below(2) ? Type(Kind::None) : type.elements()[0], length);
    if (type.is(Kind::Tensor) && !returned.empty() && below(3))
      return oneOf(returned);
    std::string name = newName();
    if (type.is(Kind::Tensor)) {
      inputs += gradus::format("{0} : {1}, ", name, tensorType());
    } else if (type.is(Kind::List) && holdsTensors(type)) {
      std::vector<std::string> items(1 + below(3));
      for (std::string &item : items)
        item = argument(type.elements()[0], 0);
      nodes += gradus::format("{0} : {1} = prim::ListConstruct({2})\n  ", name, type, llvm::join(items, ", "));
    } else {
      nodes += gradus::format("{0} = prim::Constant[value={1}]()\n  ", name, literal(type, length));
    }
    return name;
  }

  /// Calls an operator on what the graph returns and on new values, and returns that call's results.
  void addCall() {
    size_t header = text.find("graph("), last = text.find("return (");
    if (header >= last || last == std::string::npos)
      return;
    size_t end = text.find(')', last);
    for (StringRef name : llvm::split(StringRef(text).slice(text.find('(', last) + 1, end), ','))
      if (!name.trim().empty())
        returned.push_back(name.trim().str());

    const Operator *op = oneOf(allOperators());
    // Most of the table is derived forms, which share their formulas.
    if (op->functional && below(4))
      op = op->functional;
    std::vector<std::string> operands, attributes, outputs, declared;
    for (const Parameter &parameter : op->schema.arguments) {
      if (parameter.defaultValue && below(4) == 0)
        break;
      if (parameter.isKeywordOnly && op->kind != Operator::Kind::Composite)
        attributes.push_back(parameter.name + "=" + literal(parameter.type, parameter.fixedLength));
      else
        operands.push_back(argument(parameter.type, parameter.fixedLength));
    }
    for (const Parameter &result : op->schema.results)
      declared.push_back(gradus::format("{0} : {1}", outputs.emplace_back(newName()), result.type));
    text.replace(last, end - last,
                 gradus::format("{0}{1} = {2}[{3}]({4})\n  return ({5}", nodes, llvm::join(declared, ", "), op->name(),
                                llvm::join(attributes, ", "), llvm::join(operands, ", "), llvm::join(outputs, ", ")));
    text.insert(text.find('(', header) + 1, inputs);
  }

  // What the arguments of one call share, so that they often fit.
  size_t rank = below(5);
  int64_t side = 1 + below(4);
  std::vector<std::string> returned;
  std::string inputs, nodes;
};

} // namespace
} // namespace gradus::fuzzing

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t maxSize, unsigned seed) {
  gradus::fuzzing::GraphMutation mutation(data, size, seed);
  mutation.apply();
  return mutation.finish(maxSize);
}
