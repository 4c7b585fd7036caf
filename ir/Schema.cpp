#include "ir/Schema.h"

#include "ir/Diagnostic.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

namespace gradus {
namespace {

using Kind = Type::Kind;

/// Stands for any number of further arguments.
constexpr StringRef Variadic = "...";

class SchemaParser {
public:
  explicit SchemaParser(StringRef text) : whole(text), rest(text) {}

  Schema parse() {
    Schema schema;
    schema.text = whole;
    auto [name, overload] = rest.take_until([](char c) { return c == '('; }).split('.');
    schema.name = name.trim();
    schema.overload = overload.trim();
    rest = rest.drop_until([](char c) { return c == '('; });
    expect("(");
    schema.arguments = parameters();
    expect("->");
    schema.results = accept("(") ? parameters() : std::vector<Parameter>{parameter()};
    if (!rest.trim().empty() || !name.contains("::"))
      fail("a schema such as aten::neg(Tensor self) -> Tensor");
    return schema;
  }

private:
  [[noreturn]] void fail(StringRef wanted) const {
    throw Diagnostic({}, gradus::format("expected {0} at '{1}' in the schema {2}", wanted, rest.take_front(20), whole));
  }

  bool accept(StringRef token) {
    rest = rest.drop_while(llvm::isSpace);
    return rest.consume_front(token);
  }

  void expect(StringRef token) {
    if (!accept(token))
      fail(token);
  }

  StringRef take(function_ref<bool(char)> belongs) {
    rest = rest.drop_while(llvm::isSpace);
    StringRef token = rest.take_while(belongs);
    rest = rest.drop_front(token.size());
    return token;
  }

  StringRef word() {
    return take([](char c) { return llvm::isAlnum(c) || c == '_'; });
  }

  std::vector<Parameter> parameters() {
    std::vector<Parameter> all;
    bool keywordOnly = false;
    for (bool first = true; !accept(")"); first = false) {
      if (!first)
        expect(",");
      if (accept("*")) {
        keywordOnly = true;
        continue;
      }
      all.push_back(parameter());
      all.back().isKeywordOnly = keywordOnly;
    }
    return all;
  }

  Parameter parameter() {
    Parameter result;
    if (accept(Variadic))
      return {.name = Variadic.str(), .type = Type(Kind::Any)};
    result.type = type(result);
    result.name = word();
    if (accept("="))
      result.defaultValue = literal();
    return result;
  }

  std::vector<Type> types(Parameter &parameter) {
    std::vector<Type> all;
    do
      all.push_back(type(parameter));
    while (accept(","));
    expect(")");
    return all;
  }

  Type baseType(Parameter &parameter) {
    if (accept("("))
      return Type(Kind::Tuple, types(parameter));
    StringRef name = word();
    if (name.empty())
      fail("a type");
    parameter.isSymbolic |= name == "SymInt";
    if (name == "Dict" || name == "Future") {
      expect("(");
      return Type(name == "Dict" ? Kind::Dict : Kind::Future, types(parameter));
    }
    return Type(llvm::StringSwitch<Kind>(name)
                    .Case("Tensor", Kind::Tensor)
                    .Cases("int", "SymInt", "ScalarType", "Layout", "MemoryFormat", Kind::Int)
                    .Case("float", Kind::Float)
                    .Cases("bool", "SymBool", Kind::Bool)
                    .Case("complex", Kind::Complex)
                    .Cases("str", "Dimname", Kind::Str)
                    .Case("Scalar", Kind::Scalar)
                    .Case("NoneType", Kind::None)
                    .Case("Device", Kind::Device)
                    .Case("Generator", Kind::Generator)
                    .Default(Kind::Any));
  }

  Type type(Parameter &parameter) {
    enter();
    Type result = baseType(parameter);
    for (;; enter()) {
      if (rest.consume_front("(")) {
        parameter.isAliased = true;
        parameter.isWritten |= take([](char c) { return c != ')'; }).contains('!');
        expect(")");
      } else if (rest.consume_front("?")) {
        result = Type(Kind::Optional, {result});
      } else if (rest.consume_front("[")) {
        if (StringRef length = word(); !length.empty() && length.getAsInteger(10, parameter.fixedLength))
          fail("a length");
        expect("]");
        result = Type(Kind::List, {result});
      } else {
        return result;
      }
    }
  }

  Literal literal() {
    enter();
    if (accept("[")) {
      Literal::Sequence list;
      while (!accept("]")) {
        list.items.push_back(literal());
        accept(",");
      }
      return list;
    }
    for (StringRef quote : {"\"", "'"})
      if (accept(quote)) {
        std::string text = rest.split(quote).first.str();
        rest = rest.split(quote).second;
        return text;
      }
    StringRef token = take([](char c) { return llvm::isAlnum(c) || StringRef("_.+-").contains(c); });
    if (token == "None")
      return {};
    if (int64_t integer = 0; !token.getAsInteger(10, integer))
      return Scalar(integer);
    if (double real = 0; llvm::to_float(token, real) && !token.empty())
      return Scalar(real);
    auto named = llvm::StringSwitch<std::optional<Scalar>>(token)
                     .Case("True", true)
                     .Case("False", false)
                     .Case("Mean", 1)
                     .Cases("contiguous_format", "strided", 0)
                     .Case("long", static_cast<int>(DType::Long))
                     .Default(std::nullopt);
    if (!named)
      fail("a default value");
    return *named;
  }

  /// Users write schemas for their upgraders, so the recursion has a bound.
  void enter() {
    if (++parts > 1000)
      fail("at most 1000 parts");
  }

  StringRef whole;
  StringRef rest;
  int parts = 0;
};

/// The costs rank the overloads: an exact type first, then a wider number, and a change of kind last.
std::optional<int> conversionCost(const Type &given, const Type &wanted, bool takesOneForAll) {
  constexpr int Widening = 1, Conversion = 2, NumberAsTensor = 4, Narrowing = 6, TensorAsNumber = 8;
  if (wanted.is(Kind::Any) || given.is(Kind::Any))
    return Widening;
  if (wanted.is(Kind::Optional)) {
    if (given.is(Kind::None))
      return 0;
    return conversionCost(given.is(Kind::Optional) ? given.elements()[0] : given, wanted.elements()[0], takesOneForAll);
  }
  auto plus = [](int extra, std::optional<int> cost) { return cost ? *cost + extra : cost; };
  if (given.is(Kind::Optional) && wanted.is(Kind::Tensor))
    return std::nullopt;
  if (given.is(Kind::Optional))
    return plus(Narrowing, conversionCost(given.elements()[0], wanted, takesOneForAll));
  if (wanted.is(Kind::List) && given.is(Kind::List)) {
    const Type &item = given.elements()[0], &wantedItem = wanted.elements()[0];
    // Formulas read a list's items without asking whether they are None.
    if (item.is(Kind::Optional) && !Type(Kind::None).isSubtypeOf(wantedItem))
      return std::nullopt;
    return conversionCost(item, wantedItem, false);
  }
  if (wanted.is(Kind::List) && takesOneForAll && !given.is(Kind::Tensor))
    return plus(Conversion, conversionCost(given, wanted.elements()[0], false));
  if (given.isSubtypeOf(wanted))
    return given.kind() == wanted.kind() ? 0 : Widening;
  Type number(Kind::Scalar);
  if (given.isSubtypeOf(number) && wanted.is(Kind::Tensor))
    return NumberAsTensor;
  if (given.is(Kind::Tensor) && wanted.isSubtypeOf(number) && !wanted.is(Kind::Bool))
    return TensorAsNumber;
  if (given.isSubtypeOf(number) && wanted.isSubtypeOf(number) && !given.is(Kind::Float) && !given.is(Kind::Complex))
    return wanted.is(Kind::Bool) || given.is(Kind::Bool) ? Conversion + 1 : Conversion;
  if (given.is(Kind::Str) && wanted.is(Kind::Device))
    return Widening;
  return std::nullopt;
}

} // namespace

Expected<Schema> Schema::parse(StringRef text) {
  Schema schema;
  if (Error error = guarded([&] { schema = SchemaParser(text).parse(); }))
    return error;
  return schema;
}

std::optional<int> Schema::mismatch(ArrayRef<Type> types) const {
  int total = 0;
  for (auto [index, parameter] : llvm::enumerate(arguments)) {
    if (parameter.name == Variadic)
      return total;
    if (index >= types.size()) {
      if (!parameter.defaultValue)
        return std::nullopt;
      continue;
    }
    std::optional<int> cost = conversionCost(types[index], parameter.type, parameter.fixedLength > 0);
    if (!cost)
      return std::nullopt;
    total += *cost;
  }
  return types.size() <= arguments.size() ? std::optional(total) : std::nullopt;
}

} // namespace gradus
