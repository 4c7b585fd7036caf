#include "ir/text/TypeText.h"

#include "ir/Tensor.h"

#include "llvm/ADT/StringSwitch.h"

namespace gradus {
namespace {

using Kind = Type::Kind;

std::optional<Kind> simpleKind(StringRef name) {
  return llvm::StringSwitch<std::optional<Kind>>(name)
      .Case("int", Kind::Int)
      .Case("float", Kind::Float)
      .Case("bool", Kind::Bool)
      .Case("complex", Kind::Complex)
      .Cases("str", "string", Kind::Str)
      .Cases("Scalar", "number", Kind::Scalar)
      .Cases("NoneType", "None", Kind::None)
      .Case("Any", Kind::Any)
      .Case("Device", Kind::Device)
      .Case("Generator", Kind::Generator)
      .Case("Function", Kind::Function)
      .Cases("SymInt", "ScalarType", "Layout", "MemoryFormat", Kind::Int)
      .Default(std::nullopt);
}

std::optional<Kind> containerKind(StringRef name) {
  return llvm::StringSwitch<std::optional<Kind>>(name)
      .Case("List", Kind::List)
      .Case("Optional", Kind::Optional)
      .Case("Tuple", Kind::Tuple)
      .Case("Dict", Kind::Dict)
      .Case("Union", Kind::Union)
      .Case("Future", Kind::Future)
      .Default(std::nullopt);
}

/// Types that nothing can run on. Each is kept as a class, by its spelling.
bool isForeign(StringRef name) {
  static constexpr StringRef Names[] = {"AnyClassType", "AnyEnumType", "AnyListType", "AnyTupleType", "Await",
                                        "Capsule",      "ClassType",   "PyObject",    "QScheme",      "Quantizer",
                                        "RRef",         "Storage",     "Stream",      "InterfaceType"};
  return llvm::is_contained(Names, name);
}

bool isRareElement(StringRef name) {
  static constexpr StringRef Numbered[] = {"Bits", "Float", "Int", "QInt", "QUInt", "UInt", "BComplex"};
  // These look like PyTorch's names but are not, and a reader would expect them to run.
  static constexpr StringRef Misspelt[] = {"Float16", "Float32", "Float64", "Int8", "Int16", "Int32", "Int64", "UInt8"};
  if (llvm::is_contained({"ComplexHalf", "ComplexFloat", "ComplexDouble"}, name))
    return true;
  return llvm::is_contained(Numbered, name.take_until(llvm::isDigit)) && !llvm::is_contained(Misspelt, name);
}

class TypeParser {
public:
  explicit TypeParser(Scanner &in) : in(in) {}

  Type parse(int depth) {
    checkNesting(in, depth);
    int deepestBeside = std::exchange(deepest, depth);
    Type type = base(depth);
    while (true) {
      bool isList = in.consumeHere("[]");
      if (!isList && !in.consumeHere("?"))
        break;
      checkNesting(in, ++deepest);
      type = Type(isList ? Kind::List : Kind::Optional, {type});
    }
    deepest = std::max(deepest, deepestBeside);
    return type;
  }

private:
  StringRef qualifiedName() {
    in.peek();
    return in.takeWhile([](char c) { return Scanner::isWordCharacter(c) || c == '.' || !llvm::isASCII(c); });
  }

  std::vector<Type> elements(char close, int depth) {
    std::vector<Type> types;
    in.list(close, "a type", [&] { types.push_back(parse(depth + 1)); });
    return types;
  }

  Type base(int depth) {
    Location start = in.location();
    if (in.consume('('))
      return Type(Kind::Tuple, elements(')', depth));
    if (!llvm::isAlpha(in.peek()) && in.peek() != '_')
      in.failExpecting("a type");
    StringRef name = qualifiedName();
    if (std::optional<Kind> kind = simpleKind(name))
      return Type(*kind);
    if (std::optional<TensorInfo> info = tensorNamed(name))
      return tensor(std::move(*info), start);
    if (std::optional<Kind> kind = containerKind(name))
      return container(*kind, name, start, depth);
    if (name == "NamedTuple")
      return namedTuple(depth);
    if (name == "Enum")
      return Type(Kind::Enum, {}, {angledName().str()});
    if (isForeign(name))
      skipArguments(depth);
    else if (!name.contains('.'))
      failAt(start, "unknown type '{0}'", name);
    return Type(Kind::Class, {}, {in.since(name.begin()).str()});
  }

  StringRef angledName() {
    in.expect('<', "before the class");
    StringRef name = qualifiedName();
    if (name.empty())
      in.failExpecting("a class");
    in.expect('>', "after the class");
    return name;
  }

  void skipArguments(int depth) {
    if (in.here() == '<')
      angledName();
    else if (in.consumeHere("("))
      elements(')', depth);
    else if (!in.rest().starts_with("[]") && in.consumeHere("["))
      elements(']', depth);
  }

  Type container(Kind kind, StringRef name, Location start, int depth) {
    bool isSquare = in.consumeHere("[");
    if (!isSquare)
      in.expect('(', gradus::format("or '[' after {0}", name));
    std::vector<Type> types = elements(isSquare ? ']' : ')', depth);
    size_t wanted = kind == Kind::Dict ? 2 : 1;
    bool takesMore = kind == Kind::Union && !types.empty();
    if (kind != Kind::Tuple && !takesMore && types.size() != wanted)
      failAt(start, "{0} takes {1} type{2}, not {3}", name, wanted, wanted == 1 ? "" : "s", types.size());
    return Type(kind, std::move(types));
  }

  Type namedTuple(int depth) {
    std::vector<Type> types;
    std::vector<std::string> fields;
    in.expect('(', "after NamedTuple");
    in.list(')', "a named tuple", [&] {
      fields.push_back(qualifiedName().str());
      if (fields.back().empty())
        in.failExpecting("a field's name");
      in.expect(':', "after the field's name");
      types.push_back(parse(depth + 1));
    });
    return Type(Kind::NamedTuple, std::move(types), std::move(fields));
  }

  static std::optional<TensorInfo> tensorNamed(StringRef name) {
    TensorInfo info;
    if (name == "Tensor")
      return info;
    info.sparse = name.consume_back("Tensor");
    info.dtype = dtypeNamed(name);
    if (info.dtype)
      return info;
    info.rareElement = name;
    return isRareElement(name) ? std::optional(info) : std::nullopt;
  }

  int64_t extent(StringRef what) {
    if (in.consume('*'))
      return Dynamic;
    if (!in.consumeWord("SS"))
      return in.count(what);
    in.expect('(', "after SS");
    in.consume('-');
    in.count("a symbol's number");
    in.expect(')', "after the symbol's number");
    return Dynamic;
  }

  void tensorPart(TensorInfo &info, Ints &sizes) {
    if (in.consumeWord("strides")) {
      in.expect('=', "after strides");
      in.expect('[', "before the strides");
      info.strides.emplace();
      in.list(']', "the strides", [&] { info.strides->push_back(extent("a stride")); });
    } else if (in.consumeWord("requires_grad")) {
      in.expect('=', "after requires_grad");
      info.requiresGrad = in.consumeWord("1");
      if (!*info.requiresGrad && !in.consumeWord("0"))
        in.failExpecting("0 or 1");
    } else if (in.consumeWord("device")) {
      in.expect('=', "after device");
      if (in.peekWord().empty())
        in.failExpecting("a device");
      info.device = in.takeWhile([](char c) { return Scanner::isWordCharacter(c) || c == ':'; });
    } else {
      sizes.push_back(extent("a size"));
      in.consumeHere("!");
      if (in.consumeHere(":"))
        (info.strides ? *info.strides : info.strides.emplace()).push_back(extent("a stride"));
    }
  }

  Type tensor(TensorInfo info, Location start) {
    if (in.consumeHere("(")) {
      Ints sizes;
      in.list(')', "a tensor type", [&] { tensorPart(info, sizes); });
      checkSizes(sizes, info, start);
      bool hasElement = info.dtype || !info.rareElement.empty();
      bool isBare = !info.requiresGrad && info.device.empty();
      if (!sizes.empty() || (!info.sparse && (hasElement || isBare)))
        info.sizes = std::move(sizes);
    }
    in.consumeHere("[Undefined]");
    return Type(std::move(info));
  }

  static void checkSizes(const Ints &sizes, const TensorInfo &info, Location start) {
    if (sizes.size() > MaxRank)
      failAt(start, "a tensor may have {0} dimensions at most, not {1}", MaxRank, sizes.size());
    Ints known(sizes);
    llvm::erase(known, Dynamic);
    if (!checkedProduct(known))
      failAt(start, "a tensor may have {0} elements at most", MaxElements);
    if (info.strides && info.strides->size() != sizes.size())
      failAt(start, "this type has {0} sizes but {1} strides", sizes.size(), info.strides->size());
  }

  Scanner &in;
  /// The depth of the innermost type so far; a suffix puts all that came before it one deeper.
  int deepest = 0;
};

} // namespace

Type parseType(Scanner &in) { return TypeParser(in).parse(0); }

} // namespace gradus
