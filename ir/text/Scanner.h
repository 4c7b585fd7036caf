#pragma once

#include "ir/Diagnostic.h"

#include "llvm/ADT/StringExtras.h"

namespace gradus {

/// How deep blocks, subgraphs, types and literals may nest. Bounds the stack of every walk over a graph.
inline constexpr int MaxNesting = 256;

/// What a web page turns spaces into. It is read as a space everywhere, so it is printed as an escape.
inline constexpr StringRef NoBreakSpace = "\xC2\xA0";

/// A position in a graph's text. There are no tokens, since what ends a name or a literal depends on where it stands.
/// Functions that say "next" first skip blanks, line ends and comments. Bad text throws a `Diagnostic`.
class Scanner {
public:
  explicit Scanner(const Source &source);

  /// The text from here on.
  StringRef rest() const { return {cursor, static_cast<size_t>(end - cursor)}; }
  /// The character right here; NUL at the end.
  char here() const { return *cursor; }
  /// Moves on within the line.
  void advance(size_t count = 1) { cursor += count; }
  /// Takes characters from right here while they pass `test`, which must refuse a line's end.
  template <class Test> StringRef takeWhile(Test test) {
    const char *start = cursor;
    while (cursor != end && test(*cursor))
      ++cursor;
    return since(start);
  }
  StringRef since(const char *start) const { return {start, static_cast<size_t>(cursor - start)}; }
  void skipBlanks() { takeWhile(isBlank); }
  /// Takes `text` if it stands right here.
  bool consumeHere(StringRef text);

  /// The next character; NUL at the end.
  char peek() {
    if (*cursor <= '#' || !llvm::isASCII(*cursor))
      skipSpace();
    return *cursor;
  }
  bool atEnd() { return peek() == '\0' && cursor == end; }
  /// Takes `wanted` if it comes next.
  bool consume(char wanted) {
    if (peek() != wanted)
      return false;
    ++cursor;
    return true;
  }
  /// The next word, not taken; empty if something else comes next.
  StringRef peekWord();
  StringRef word();
  /// Takes `wanted` if it is the whole next word.
  bool consumeWord(StringRef wanted);
  /// `purpose` completes "expected ')' ...".
  void expect(char wanted, StringRef purpose);
  /// Reads the items of a list whose opening bracket is taken, and `close`. A last comma is allowed.
  void list(char close, StringRef what, function_ref<void()> item);
  /// The next number, of digits only.
  int64_t count(StringRef what);
  /// The next string, in either kind of quotes, with its escapes resolved.
  std::string quoted();

  /// The place of what comes next.
  Location location();
  /// Fails at what comes next, and says what that is.
  [[noreturn]] void failExpecting(StringRef wanted);

  static bool isBlank(char c) { return c == ' ' || c == '\t' || c == '\r'; }
  static bool isWordCharacter(char c) { return llvm::isAlnum(c) || c == '_'; }

private:
  void skipSpace();
  char escape();
  Location place() const { return {&source, line, static_cast<uint32_t>(cursor - lineStart + 1)}; }
  std::string describeNext();

  const Source &source;
  const char *cursor;
  const char *end;
  const char *lineStart;
  uint32_t line = 1;
  /// The last stretch of space that held a line's end: where it began, and where it ended.
  Location gapStart;
  const char *gapEnd = nullptr;
};

template <class... Ts> [[noreturn]] void failAt(Location location, const char *text, const Ts &...values) {
  throw Diagnostic(location, gradus::format(text, values...));
}

/// Fails if `depth` is past `MaxNesting`.
void checkNesting(Scanner &in, int depth);

} // namespace gradus
