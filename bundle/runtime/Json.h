#pragma once

#include "interpreter/runtime/Support.h"

namespace gradus::runtime {

/// Reads the JSON that a safetensors header holds: objects, strings, and arrays of whole numbers. Each function gives
/// false if the text does not go on as it expects.
class JsonReader {
public:
  /// Strings are decoded in place.
  JsonReader(char *text, int64_t size) : next(text), end(text + size) {}

  /// `readValue` gets each member's name.
  bool readObject(Callback<bool(Span<char>)> readValue);
  /// A 0 follows the characters.
  bool readString(Span<char> &string);
  bool readNumbers(Callback<void(int64_t)> take);
  bool readWord(const char *word);
  bool isAtEnd();

private:
  bool readList(const char *open, const char *close, Callback<bool()> readItem);
  bool readEscape(char *&out);
  bool readCodeUnit(uint32_t &unit);

  char *next;
  char *end;
};

} // namespace gradus::runtime
