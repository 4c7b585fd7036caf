#include "ir/text/TensorText.h"

#include "ir/text/NumberText.h"

#include <cmath>

namespace gradus {
namespace {

/// `[ CPUFloatType{` or `[ Variable[CPUType]{`.
bool isTag(StringRef text) {
  if (!text.consume_front("["))
    return false;
  text = text.ltrim(' ');
  StringRef word = text.take_while(Scanner::isWordCharacter);
  text = text.drop_front(word.size());
  return (word == "Variable" && text.starts_with("[")) || (word.ends_with("Type") && text.starts_with("{"));
}

/// `(1,2,.,.) =`, which heads a matrix.
size_t headingLength(StringRef text) {
  if (!text.starts_with("("))
    return 0;
  size_t length = text.find_first_not_of("0123456789,", 1);
  StringRef tail = ".,.) =";
  return text.substr(length).starts_with(tail) ? length + tail.size() : 0;
}

/// A bare `Tensor` takes the type that PyTorch gives a Python number.
DType impliedDType(const TensorInfo &declared, bool isReal) {
  return declared.dtype.value_or(isReal ? DType::Double : DType::Long);
}

Ints impliedSizes(const TensorInfo &declared) {
  Ints sizes = declared.sizes.value_or(Ints());
  std::replace(sizes.begin(), sizes.end(), Dynamic, int64_t{1});
  return sizes;
}

/// An element, before its type is known. Integers keep all 64 bits.
Scalar parseElement(Scanner &in) {
  if (in.consumeWord("True") || in.consumeWord("true"))
    return 1;
  if (in.consumeWord("False") || in.consumeWord("false"))
    return 0;
  StringRef text = in.rest().take_front(numberLength(in.rest()));
  int64_t whole = 0;
  return parseNumber(in, text == "-0" || text.ltrim('+').getAsInteger(10, whole));
}

/// PyTorch prints large integers as rounded floats, so the ends of `Long` come out a little past its range.
Scalar fitElement(Scalar value, DType dtype, Location where) {
  if (isFloating(dtype))
    return value.to(dtype);
  Scalar lowest = Scalar::lowest(dtype), highest = Scalar::highest(dtype);
  double real = value.toDouble();
  constexpr double RoundedLongLimit = 9.2234e18;
  if (dtype == DType::Long && value.isFloating() && std::abs(real) >= 0x1p63 && std::abs(real) <= RoundedLongLimit)
    return real < 0 ? lowest : highest;
  if (real != std::round(real) || real < lowest.toDouble() || real > highest.toDouble())
    failAt(where, "a {0} tensor cannot hold {1}", dtype, value);
  return value.to(dtype);
}

Tensor makeTensor(DType dtype, ArrayRef<int64_t> sizes, std::vector<Scalar> elements, Location where) {
  if (sizes.size() > MaxRank)
    failAt(where, "a tensor may have {0} dimensions at most, not {1}", MaxRank, sizes.size());
  if (checkedProduct(sizes) != static_cast<int64_t>(elements.size()))
    failAt(where, "a tensor of sizes {0} is given {1} element{2}", toString(sizes), elements.size(),
           elements.size() == 1 ? "" : "s");
  for (Scalar &element : elements)
    element = fitElement(element, dtype, where);
  return Tensor::of(dtype, sizes, elements);
}

std::vector<Scalar> parseTableElements(Scanner &in) {
  std::vector<Scalar> elements;
  std::optional<double> factor;
  while (in.peek() != '[') {
    if (size_t length = headingLength(in.rest())) {
      in.advance(length);
      factor.reset();
    } else if (in.consumeWord("Columns")) {
      // Only a single row is ever wide enough to be split, so the order stays row-major.
      in.count("a column");
      if (!in.consumeWord("to"))
        in.failExpecting("'to'");
      in.count("a column");
    } else if (Scalar number = parseElement(in); in.consume('*')) {
      factor = number.toDouble();
    } else {
      elements.push_back(factor ? Scalar(number.toDouble() * *factor) : number);
    }
  }
  return elements;
}

/// `CUDAFloatType` names `Float`; the `CPUType` of old releases names nothing.
std::optional<DType> dtypeOfTag(StringRef tag) {
  tag.consume_back("Type");
  for (DType dtype : allDTypes())
    if (tag.ends_with(nameOf(dtype)))
      return dtype;
  return std::nullopt;
}

Tensor parseTable(Scanner &in, const TensorInfo &declared) {
  Location start = in.location();
  std::vector<Scalar> elements = parseTableElements(in);
  in.advance();
  Location tagStart = in.location();
  StringRef tag = in.word();
  if (tag == "Variable") {
    in.expect('[', "after Variable");
    tag = in.word();
    in.expect(']', "after the tensor's type");
  }
  std::optional<DType> dtype = dtypeOfTag(tag);
  if (!dtype)
    dtype = declared.dtype;
  if (!dtype || tag.contains("Complex"))
    failAt(tagStart, "'{0}' names no element type that this constant can have", tag);
  Ints sizes;
  in.expect('{', "before the tensor's sizes");
  in.list('}', "the tensor's sizes", [&] { sizes.push_back(in.count("a size")); });
  in.expect(']', "after the tensor's sizes");
  return makeTensor(*dtype, sizes, std::move(elements), start);
}

/// The text through the bracket that closes the first `open`.
Literal::Opaque takeThrough(Scanner &in, char open, char close) {
  Location start = in.location();
  int64_t depth = 0;
  StringRef text = in.takeWhile([&](char c) {
    depth += c == open;
    return c != '\n' && !(c == close && --depth <= 0);
  });
  if (!in.consumeHere(StringRef(&close, 1)))
    failAt(start, "this tensor is not closed on its line");
  return {in.since(text.begin()).str()};
}

} // namespace

bool atTensorTable(Scanner &in) {
  in.peek();
  StringRef text = in.rest();
  size_t length = numberLength(text);
  if (length == 0)
    return isTag(text) || headingLength(text) || text.starts_with("Columns ");
  StringRef after = text.drop_front(length).ltrim(" \t");
  bool isApart = after.data() != text.data() + length;
  return after.starts_with("*") || isTag(after) || (isApart && numberLength(after));
}

Literal parseTensor(Scanner &in, const TensorInfo &declared) {
  bool isBraced = in.peek() == '{';
  if (!declared.rareElement.empty() || declared.sparse || declared.device == "meta")
    return isBraced ? takeThrough(in, '{', '}') : takeThrough(in, '[', ']');
  if (!isBraced)
    return parseTable(in, declared);
  Location start = in.location();
  in.advance();
  Scalar element = parseElement(in);
  in.expect('}', "after the tensor's one element; write more as 1 2 [ CPUFloatType{2} ]");
  return makeTensor(impliedDType(declared, element.isFloating()), impliedSizes(declared), {element}, start);
}

void printTensor(raw_ostream &out, const Tensor &tensor, const TensorInfo &declared) {
  DType dtype = tensor.dtype();
  int64_t count = tensor.numel();
  if (count == 1 && impliedDType(declared, isFloating(dtype)) == dtype &&
      tensor.sizes().equals(impliedSizes(declared))) {
    out << '{';
    printNumber(out, tensor.get(0), dtype, !declared.dtype);
    out << '}';
    return;
  }
  for (int64_t position = 0; position < count; ++position) {
    out << ' ';
    printNumber(out, tensor.get(position), dtype, false);
  }
  out << (count ? " " : "") << "[ CPU" << nameOf(dtype) << "Type{";
  llvm::interleave(tensor.sizes(), out, ",");
  out << "} ]";
}

} // namespace gradus
