#include "ir/text/Scanner.h"

namespace gradus {

static constexpr StringRef ByteOrderMark = "\xEF\xBB\xBF";

Scanner::Scanner(const Source &source)
    : source(source), cursor(source.text.c_str()), end(cursor + source.text.size()), lineStart(cursor) {
  if (consumeHere(ByteOrderMark))
    lineStart = cursor;
}

void Scanner::skipSpace() {
  Location start = place();
  while (true) {
    if (isBlank(*cursor) || *cursor == '\f') {
      ++cursor;
    } else if (*cursor == '\n') {
      lineStart = ++cursor;
      ++line;
    } else if (*cursor == '#') {
      cursor += std::min(rest().find('\n'), rest().size());
    } else if (llvm::isASCII(*cursor) || !consumeHere(ByteOrderMark)) {
      break;
    }
  }
  if (line != start.line) {
    gapStart = start;
    gapEnd = cursor;
  }
}

bool Scanner::consumeHere(StringRef text) {
  if (!rest().starts_with(text))
    return false;
  cursor += text.size();
  return true;
}

StringRef Scanner::peekWord() {
  peek();
  const char *last = cursor;
  while (isWordCharacter(*last))
    ++last;
  return rest().take_front(last - cursor);
}

StringRef Scanner::word() {
  peek();
  return takeWhile(isWordCharacter);
}

bool Scanner::consumeWord(StringRef wanted) { return peekWord() == wanted && consumeHere(wanted); }

void Scanner::expect(char wanted, StringRef purpose) {
  if (consume(wanted))
    return;
  // What is missing at the end of a line is that line's fault, not the next one's.
  if (cursor == gapEnd)
    failAt(gapStart, "expected '{0}' {1}", wanted, purpose);
  failExpecting(gradus::format("'{0}' {1}", wanted, purpose));
}

void Scanner::list(char close, StringRef what, function_ref<void()> item) {
  while (!consume(close)) {
    item();
    if (!consume(',') && peek() != close)
      expect(close, gradus::format("or ',' in {0}", what));
  }
}

int64_t Scanner::count(StringRef what) {
  if (!llvm::isDigit(peek()))
    failExpecting(what);
  Location start = place();
  int64_t value = 0;
  if (takeWhile(llvm::isDigit).getAsInteger(10, value))
    failAt(start, "{0} must fit 64 bits", what);
  return value;
}

char Scanner::escape() {
  // PyTorch computes the octal digits of a signed byte, so they run from -7 to 7.
  auto isSignedOctal = [](char c) { return c >= '0' - 7 && c <= '7'; };
  StringRef digits = rest().take_front(3);
  if (digits.size() == 3 && llvm::all_of(digits, isSignedOctal)) {
    cursor += 3;
    return static_cast<char>(64 * (digits[0] - '0') + 8 * (digits[1] - '0') + (digits[2] - '0'));
  }
  if (digits.size() == 3 && digits[0] == 'x' && llvm::all_of(digits.drop_front(), llvm::isHexDigit)) {
    cursor += 3;
    return static_cast<char>(llvm::hexFromNibbles(digits[1], digits[2]));
  }
  size_t index = StringRef("abfnrtv\\'\"?").find(*cursor);
  if (index == StringRef::npos)
    failAt(place(), "unknown escape in a string; write a backslash as \\\\");
  ++cursor;
  return "\a\b\f\n\r\t\v\\'\"?"[index];
}

std::string Scanner::quoted() {
  Location start = location();
  char quote = *cursor++;
  std::string text;
  while (true) {
    text += takeWhile([&](char c) { return c != quote && c != '\\' && c != '\n'; });
    if (cursor == end || *cursor == '\n')
      failAt(start, "this string is not closed on its line");
    if (*cursor++ == quote)
      return text;
    text += escape();
  }
}

Location Scanner::location() { return atEnd() && cursor == gapEnd ? gapStart : place(); }

std::string Scanner::describeNext() {
  constexpr size_t Longest = 40;
  if (atEnd())
    return "the end of the file";
  if (!llvm::isPrint(*cursor))
    return gradus::format("the byte 0x{0}", llvm::toHex(rest().take_front()));
  StringRef next = rest().take_front(Longest).take_while([](char c) { return llvm::isPrint(c) && c != ' '; });
  return gradus::format("'{0}'", peekWord().empty() ? next : peekWord().take_front(Longest));
}

void Scanner::failExpecting(StringRef wanted) {
  Location where = location();
  failAt(where, "expected {0}, found {1}", wanted, describeNext());
}

void checkNesting(Scanner &in, int depth) {
  if (depth > MaxNesting)
    failAt(in.location(), "nested more than {0} deep", MaxNesting);
}

} // namespace gradus
