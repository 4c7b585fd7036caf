#include "bundle/runtime/Json.h"

namespace gradus::runtime {

bool JsonReader::isAtEnd() {
  while (next != end && (*next == ' ' || *next == '\t' || *next == '\n' || *next == '\r'))
    ++next;
  return next == end;
}

bool JsonReader::readWord(const char *word) {
  int64_t length = strlen(word);
  if (isAtEnd() || end - next < length || memcmp(next, word, length) != 0)
    return false;
  next += length;
  return true;
}

bool JsonReader::readList(const char *open, const char *close, Callback<bool()> readItem) {
  if (!readWord(open))
    return false;
  if (readWord(close))
    return true;
  do {
    if (!readItem())
      return false;
  } while (readWord(","));
  return readWord(close);
}

bool JsonReader::readObject(Callback<bool(Span<char>)> readValue) {
  return readList("{", "}", [&] {
    Span<char> name;
    return readString(name) && readWord(":") && readValue(name);
  });
}

bool JsonReader::readNumbers(Callback<void(int64_t)> take) {
  return readList("[", "]", [&] {
    constexpr int MaxDigits = 18;
    int64_t number = 0, digits = 0;
    for (isAtEnd(); next != end && *next >= '0' && *next <= '9' && digits < MaxDigits; ++digits)
      number = 10 * number + (*next++ - '0');
    take(number);
    return digits > 0;
  });
}

bool JsonReader::readCodeUnit(uint32_t &unit) {
  unit = 0;
  for (int count = 0; count < 4; ++count, ++next) {
    int letter = next == end ? 0 : *next | 0x20;
    if (next != end && *next >= '0' && *next <= '9')
      unit = 16 * unit + (*next - '0');
    else if (letter >= 'a' && letter <= 'f')
      unit = 16 * unit + (letter - 'a' + 10);
    else
      return false;
  }
  return true;
}

bool JsonReader::readEscape(char *&out) {
  char kind = next == end ? '\0' : *next++;
  for (const char *pair = "\"\"\\\\//b\bf\fn\nr\rt\t"; *pair; pair += 2)
    if (kind == pair[0]) {
      *out++ = pair[1];
      return true;
    }
  uint32_t point = 0, low = 0;
  if (kind != 'u' || !readCodeUnit(point))
    return false;
  if (point >> 10 == 0xD800 >> 10) {
    if (!readWord("\\u") || !readCodeUnit(low))
      return false;
    point = 0x10000 + ((point & 0x3FF) << 10 | (low & 0x3FF));
  }
  int continuations = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  *out++ = (continuations ? 0xFF80 >> continuations : 0) | point >> 6 * continuations;
  while (continuations--)
    *out++ = 0x80 | (point >> 6 * continuations & 0x3F);
  return true;
}

bool JsonReader::readString(Span<char> &string) {
  if (!readWord("\""))
    return false;
  char *first = next, *out = next;
  while (next != end) {
    char character = *next++;
    if (character == '"') {
      *out = '\0';
      string = {first, out - first};
      return true;
    }
    if (character != '\\')
      *out++ = character;
    else if (!readEscape(out))
      return false;
  }
  return false;
}

} // namespace gradus::runtime
