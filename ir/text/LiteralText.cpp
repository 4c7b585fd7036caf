#include "ir/text/LiteralText.h"

#include "ir/text/NumberText.h"
#include "ir/text/TensorText.h"
#include "ir/text/TypeText.h"

#include "llvm/Support/ConvertUTF.h"

namespace gradus {
namespace {

using Kind = Type::Kind;
using Sequence = Literal::Sequence;

const Type *withoutOptional(const Type *type) {
  while (type && type->is(Kind::Optional))
    type = &type->elements()[0];
  return type;
}

bool isKind(const Type *type, Kind kind) { return type && type->is(kind); }

/// The declared type of a sequence's item, or null.
const Type *itemType(const Type *type, size_t index) {
  if (isKind(type, Kind::List) || isKind(type, Kind::Dict))
    return &type->elements()[index % type->elements().size()];
  if ((isKind(type, Kind::Tuple) || isKind(type, Kind::NamedTuple)) && index < type->elements().size())
    return &type->elements()[index];
  return nullptr;
}

TensorInfo tensorInfo(const Type *type) { return isKind(type, Kind::Tensor) ? type->info() : TensorInfo(); }

class LiteralParser {
public:
  explicit LiteralParser(Scanner &in) : in(in) {}

  Literal parse(const Type *declared, int depth) {
    checkNesting(in, depth);
    declared = withoutOptional(declared);
    if (atTensorTable(in) || atBracedTensor(declared))
      return parseTensor(in, tensorInfo(declared));
    switch (in.peek()) {
    case '"':
    case '\'': return in.quoted();
    case '[': return sequence(Sequence::List, ']', declared, depth);
    case '(': return sequence(Sequence::Tuple, ')', declared, depth);
    case '{': return sequence(Sequence::Dict, '}', declared, depth);
    case '<': return opaque();
    default: break;
    }
    if (atNumber())
      return number(declared);
    if (in.consumeWord("None"))
      return {};
    if (in.consumeWord("True"))
      return Scalar(true);
    if (in.consumeWord("False"))
      return Scalar(false);
    if (in.consumeWord("annotate"))
      return annotated(declared, depth);
    if (in.peekWord().empty())
      in.failExpecting("a literal");
    return opaque();
  }

private:
  /// `{7}`, and not `{7: 1}` or `{}`.
  bool atBracedTensor(const Type *declared) {
    if (in.peek() != '{' || isKind(declared, Kind::Dict))
      return false;
    StringRef inside = in.rest().drop_front().ltrim(' ');
    size_t length = numberLength(inside);
    return isKind(declared, Kind::Tensor) || (length && inside.drop_front(length).ltrim(' ').starts_with("}"));
  }

  /// `inf` and `infj`, and not `info`.
  bool atNumber() {
    size_t length = numberLength(in.rest());
    StringRef tail = in.peekWord().substr(length);
    return length && (!llvm::isAlpha(in.peek()) || tail.empty() || tail == "j");
  }

  Literal number(const Type *declared) {
    const char *start = in.rest().data();
    Scalar value = parseNumber(in, isKind(declared, Kind::Float));
    if (in.here() == '+' || in.here() == '-' || in.here() == 'j') {
      in.advance(numberLength(in.rest()));
      if (!in.consumeHere("j"))
        in.failExpecting("the 'j' of a complex number");
      return Literal::Opaque{in.since(start).str()};
    }
    if (isKind(declared, Kind::Bool) && (value == Scalar(0) || value == Scalar(1)))
      return Scalar(value.toBool());
    return value;
  }

  Literal sequence(Sequence::Kind kind, char close, const Type *declared, int depth) {
    Sequence result{kind, {}};
    auto item = [&] { result.items.push_back(parse(itemType(declared, result.items.size()), depth + 1)); };
    in.advance();
    in.list(close, "a literal", [&] {
      item();
      if (kind == Sequence::Dict) {
        in.expect(':', "after a dict's key");
        item();
      }
    });
    return result;
  }

  Literal annotated(const Type *declared, int depth) {
    in.expect('(', "after annotate");
    Type annotation = parseType(in);
    in.expect(',', "after the annotation's type");
    Literal value = parse(declared ? declared : &annotation, depth + 1);
    in.expect(')', "after the annotated value");
    return value;
  }

  /// `<Tensor>`, `__torch__.Level.HIGH`, `object(0x5f10)`: all up to the punctuation of what holds the literal.
  Literal opaque() {
    Location start = in.location();
    int64_t depth = 0;
    StringRef text = in.takeWhile([&](char c) {
      if (c == '\n' || (depth == 0 && StringRef(",:)]}> \t\r#").contains(c)))
        return false;
      depth += StringRef("([{<").contains(c) - StringRef(")]}>").contains(c);
      return true;
    });
    if (depth != 0)
      failAt(start, "this literal is not closed on its line");
    return Literal::Opaque{text.str()};
  }

  Scanner &in;
};

void printSequence(raw_ostream &out, const Sequence &sequence, const Type *declared) {
  out << "[({"[sequence.kind];
  for (auto [index, item] : llvm::enumerate(sequence.items)) {
    if (index)
      out << (sequence.kind == Sequence::Dict && index % 2 ? ": " : ", ");
    // Only a `bool` that stands alone is printed as a digit.
    printLiteral(out, item, item.scalar() ? nullptr : itemType(declared, index));
  }
  if (sequence.kind == Sequence::Tuple && sequence.items.size() == 1)
    out << ',';
  out << "])}"[sequence.kind];
}

} // namespace

Literal parseAttributeValue(Scanner &in, StringRef name, const Type *declared) {
  // These hold types, of which `None` and `(int, int)` would read as literals.
  if (name == "profiled_type")
    return parseType(in);
  if (name != "types" || !in.consume('['))
    return LiteralParser(in).parse(declared, 0);
  Sequence types;
  in.list(']', "a list of types", [&] { types.items.emplace_back(parseType(in)); });
  return types;
}

void printLiteral(raw_ostream &out, const Literal &literal, const Type *declared) {
  declared = withoutOptional(declared);
  if (const Scalar *scalar = literal.scalar()) {
    if (scalar->dtype() == DType::Bool && !isKind(declared, Kind::Bool))
      out << (scalar->toBool() ? "True" : "False");
    else
      printNumber(out, *scalar, scalar->dtype(), true);
  } else if (const std::string *text = literal.string()) {
    printQuoted(out, *text);
  } else if (const Sequence *sequence = literal.sequence()) {
    printSequence(out, *sequence, declared);
  } else if (const Tensor *tensor = literal.tensor()) {
    printTensor(out, *tensor, tensorInfo(declared));
  } else if (const Type *type = literal.type()) {
    out << *type;
  } else {
    out << (literal.isNone() ? "None" : literal.opaque()->text);
  }
}

void printQuoted(raw_ostream &out, StringRef text) {
  const llvm::UTF8 *first = text.bytes_begin();
  bool isReadable = llvm::isLegalUTF8String(&first, text.bytes_end()) && !text.contains(NoBreakSpace);
  out << '"';
  for (char c : text) {
    if (isReadable && !llvm::isASCII(c))
      out << c;
    else
      out.write_escaped(StringRef(&c, 1));
  }
  out << '"';
}

} // namespace gradus
