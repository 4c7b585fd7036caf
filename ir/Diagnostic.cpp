#include "ir/Diagnostic.h"

#include "llvm/Support/raw_ostream.h"

namespace gradus {

char Diagnostic::ID;

static StringRef lineAt(const Source &source, uint32_t line) {
  StringRef rest = source.text;
  rest.consume_front("\xEF\xBB\xBF");
  for (uint32_t skipped = 1; skipped < line && !rest.empty(); ++skipped)
    rest = rest.split('\n').second;
  return rest.split('\n').first.rtrim('\r');
}

Diagnostic::Diagnostic(Location location, std::string text) { note(location, std::move(text)); }

Diagnostic &Diagnostic::note(Location location, std::string text) {
  Message &message = parts.emplace_back();
  message.text = std::move(text);
  if (location) {
    message.file = location.source->name;
    message.lineText = lineAt(*location.source, location.line);
    message.line = location.line;
    message.column = location.column;
  }
  return *this;
}

/// A line may be megabytes long, or binary, so only a clean window around the caret is shown.
static void quoteLine(StringRef line, size_t caret, raw_ostream &out) {
  constexpr size_t Context = 160;
  caret = std::min(caret, line.size());
  size_t first = caret > Context ? caret - Context : 0;
  StringRef shown = line.slice(first, caret + Context);
  std::string indent(first ? 3 : 0, ' ');
  out << '\n' << (first ? "..." : "");
  for (auto [index, character] : llvm::enumerate(shown)) {
    auto byte = static_cast<unsigned char>(character);
    out << (byte == '\t' ? ' ' : byte < ' ' || byte == 0x7F ? '?' : character);
    bool continuesCharacter = (byte & 0xC0) == 0x80;
    if (first + index < caret && !continuesCharacter)
      indent += ' ';
  }
  out << (first + shown.size() < line.size() ? "..." : "") << '\n' << indent << '^';
}

void Diagnostic::log(raw_ostream &out) const {
  for (auto [index, message] : llvm::enumerate(parts)) {
    out << (index ? "\n" : "");
    if (!message.file.empty())
      out << message.file << ':' << message.line << ':' << message.column << ": ";
    out << (index ? "note: " : "error: ") << message.text;
    if (!message.lineText.empty())
      quoteLine(message.lineText, std::max(message.column, 1U) - 1, out);
  }
}

Error guarded(function_ref<void()> work) {
  try {
    work();
    return Error::success();
  } catch (const Diagnostic &diagnostic) {
    return llvm::make_error<Diagnostic>(diagnostic);
  } catch (const std::bad_alloc &) {
    return error("out of memory");
  } catch (const std::length_error &) {
    return error("out of memory");
  }
}

void throwIf(Error error) {
  std::optional<Diagnostic> found;
  llvm::handleAllErrors(
      std::move(error), [&](const Diagnostic &diagnostic) { found = diagnostic; },
      [&](const llvm::ErrorInfoBase &other) { found.emplace(Location(), other.message()); });
  if (found)
    throw Diagnostic(*found);
}

} // namespace gradus
