#include "ir/text/NumberText.h"

#include <charconv>

namespace gradus {

size_t numberLength(StringRef text) {
  size_t sign = text.starts_with("+") ? 1 : 0;
  double ignored = 0;
  const char *last = std::from_chars(text.begin() + sign, text.end(), ignored).ptr;
  return last == text.begin() + sign ? 0 : last - text.begin();
}

static bool spellsInteger(StringRef text) { return text.find_first_not_of("-0123456789") == StringRef::npos; }

Scalar parseNumber(Scanner &in, bool asFloat) {
  Location start = in.location();
  StringRef text = in.rest().take_front(numberLength(in.rest()));
  if (text.empty())
    in.failExpecting("a number");
  in.advance(text.size());
  text.consume_front("+");
  if (!asFloat && spellsInteger(text)) {
    int64_t whole = 0;
    if (text.getAsInteger(10, whole))
      failAt(start, "this integer does not fit 64 bits");
    return whole;
  }
  double real = 0;
  if (std::from_chars(text.begin(), text.end(), real).ec != std::errc())
    failAt(start, "this number is outside the range of a 64-bit float");
  return real;
}

void printNumber(raw_ostream &out, Scalar value, DType dtype, bool markFloat) {
  if (!isFloating(dtype)) {
    out << value.toInt();
    return;
  }
  char buffer[32];
  auto spell = [&](auto number) {
    return StringRef(buffer, std::to_chars(buffer, std::end(buffer), number).ptr - buffer);
  };
  StringRef text;
  if (dtype != DType::Double) {
    // The reader goes through a double, and for a rare few floats that second rounding needs more digits.
    auto narrow = static_cast<float>(value.toDouble());
    double readBack = 0;
    text = spell(narrow);
    std::from_chars(text.begin(), text.end(), readBack);
    if (static_cast<float>(readBack) != narrow)
      text = {};
  }
  if (text.empty())
    text = spell(value.toDouble());
  out << text;
  if (markFloat && spellsInteger(text))
    out << '.';
}

} // namespace gradus
