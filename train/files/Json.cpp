#include "train/files/Json.h"

#include "ir/Memory.h"

namespace gradus {

static constexpr int MaxDepth = 64;

Expected<llvm::json::Value> parseJson(StringRef text) {
  int depth = 0;
  int64_t values = 0;
  bool inString = false;
  for (size_t at = 0; at < text.size(); ++at) {
    char next = text[at];
    if (next == '"')
      inString = !inString;
    else if (inString)
      at += next == '\\';
    else
      depth += (next == '[' || next == '{') - (next == ']' || next == '}');
    values += next == ',';
    if (depth > MaxDepth)
      return llvm::createStringError("nested more than %d deep", MaxDepth);
  }
  // With its key, in an array or a table that has just doubled.
  constexpr int64_t BytesPerValue = 4 * sizeof(llvm::json::Value);
  claimMemory(text.size() + values * BytesPerValue);
  return llvm::json::parse(text);
}

std::string toUtf8(StringRef text) { return llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text); }

} // namespace gradus
