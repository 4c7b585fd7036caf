#include "ir/OpSet.h"

#include "ir/DerivedSchemas.h"

namespace gradus {
namespace {

using Entry = OpSet::Entry;
using Kind = Type::Kind;

bool fits(int takes, Type type) {
  using namespace detail;
  if (takes & Anything)
    return true;
  if (type.is(Kind::Optional) && !(takes & OrNone))
    return false;
  if (type.is(Kind::Optional))
    type = Type(type.elements()[0]);
  if (type.is(Kind::List) && !(takes & AsList))
    return false;
  while (type.is(Kind::List) || type.is(Kind::Optional))
    type = Type(type.elements()[0]);
  if (type.is(Kind::Tensor))
    return takes & Tensors;
  return type.isSubtypeOf(Type(Kind::Scalar)) ? takes & Numbers : takes & Strings;
}

std::string findDefect(const Operator &op, ArrayRef<std::vector<int>> signatures) {
  for (ArrayRef<int> signature : signatures) {
    if (signature.size() > op.schema.arguments.size())
      return "a lambda has more parameters than the schema";
    for (auto [takes, parameter] : llvm::zip(signature, op.schema.arguments))
      if (!fits(takes, parameter.type))
        return gradus::format("a lambda cannot take '{0}', which is {1}", parameter.name, parameter.type);
  }
  if (op.kind != Operator::Kind::Function)
    return "";
  for (const Parameter &parameter : op.schema.arguments) {
    const Type &element = parameter.type.is(Kind::List) ? parameter.type.elements()[0] : parameter.type;
    if (element.is(Kind::Tensor) == parameter.isKeywordOnly)
      return "a function's tensors, none optional, come before the * and everything else after it";
  }
  return "";
}

Operator withSchema(Operator op, StringRef text) {
  Expected<Schema> schema = Schema::parse(text);
  if (schema)
    op.schema = std::move(*schema);
  else
    op.defect = llvm::toString(schema.takeError());
  return op;
}

Operator derive(const Operator &functional, StringRef schema, StringRef where) {
  return withSchema({.doc = gradus::format("As `{0}`, {1}.", functional.name(), where),
                     .family = functional.family,
                     .differentiability = functional.differentiability,
                     .isRandom = functional.isRandom,
                     .functional = &functional},
                    schema);
}

} // namespace

Entry &Entry::overload(StringRef schema) { return schemas.push_back(schema.str()), *this; }
Entry &Entry::doc(StringRef text) { return prototype.doc = text, *this; }
Entry &Entry::autocast(Autocast policy) { return prototype.autocast = policy, *this; }
Entry &Entry::differentiability(Differentiability value) { return prototype.differentiability = value, *this; }
Entry &Entry::aliasing(Aliasing value) { return prototype.aliasing = value, *this; }
Entry &Entry::effect() { return prototype.hasEffect = true, *this; }
Entry &Entry::random() { return prototype.isRandom = true, *this; }
Entry &Entry::inPlace() { return hasInPlace = true, *this; }
Entry &Entry::out() { return hasOut = true, *this; }

Entry &Entry::around(std::function<Arg(Builder &, const Schema &, Arg::List, const Rule<Arg> &)> wrapper) {
  wrappers.push_back(std::move(wrapper));
  return *this;
}

Entry &Entry::setBody(detail::TypedRule<Arg> rule) {
  prototype.body = std::move(rule.rule);
  signatures.push_back(std::move(rule.signature));
  return *this;
}

Entry &Entry::setShape(detail::TypedRule<Type> rule) {
  prototype.shape = std::move(rule.rule);
  signatures.push_back(std::move(rule.signature));
  return *this;
}

/// The part of a gradient rule's signature after the gradient and the result.
static std::vector<int> argumentPart(ArrayRef<int> signature) {
  return signature.drop_front(std::min<size_t>(2, signature.size()));
}

Entry &Entry::setGradient(StringRef argument, detail::TypedRule<Arg> rule) {
  namedGradients.emplace_back(argument, std::move(rule.rule));
  signatures.push_back(argumentPart(rule.signature));
  return *this;
}

Entry &Entry::setJointGradient(detail::TypedRule<Arg> rule) {
  prototype.jointGradientRule = std::move(rule.rule);
  signatures.push_back(argumentPart(rule.signature));
  return *this;
}

void OpSet::add(StringRef family, void (*define)(OpSet &)) {
  currentFamily = family;
  define(*this);
}

Entry &OpSet::define(Operator::Kind kind, Primitive primitive, StringRef schema) {
  Entry &entry = entries.emplace_back();
  entry.prototype.kind = kind;
  entry.prototype.primitive = primitive;
  entry.prototype.family = currentFamily;
  return entry.overload(schema);
}

std::deque<Operator> OpSet::finish() const {
  std::deque<Operator> all;
  std::vector<const Entry *> origins;
  for (const Entry &entry : entries)
    for (const std::string &text : entry.schemas) {
      Operator &op = all.emplace_back(withSchema(entry.prototype, text));
      origins.push_back(&entry);
      if (op.defect.empty())
        op.defect = findDefect(op, entry.signatures);
      for (const auto &wrapper : entry.wrappers)
        op.body = [wrapper, &schema = op.schema, inner = std::move(op.body)](Builder &builder, ArrayRef<Arg> args) {
          return wrapper(builder, schema, args.vec(), inner);
        };
      for (const auto &[name, rule] : entry.namedGradients) {
        op.gradientRules.resize(op.schema.arguments.size());
        auto found = llvm::find_if(op.schema.arguments, [&name = name](const Parameter &p) { return p.name == name; });
        if (found == op.schema.arguments.end())
          op.defect = "a gradient is for '" + name + "', which is no argument";
        else
          op.gradientRules[found - op.schema.arguments.begin()] = rule;
      }
    }
  // Derived forms come last, so that `max(a, b)` is never taken for `max(a, out)`.
  for (auto [index, entry] : llvm::enumerate(origins)) {
    if (entry->hasInPlace)
      all.push_back(derive(all[index], inPlaceSchema(all[index].schema), "in place"));
    if (entry->hasOut)
      all.push_back(derive(all[index], outSchema(all[index].schema), "into the tensor given for each result"));
  }
  return all;
}

} // namespace gradus
