#include "tools/opt/ExpectedDiagnostics.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

namespace gradus {
namespace {

/// The line of a message that has no place in the source.
constexpr int64_t UnknownLine = 0;

struct Expectation {
  StringRef kind;
  int64_t line;
  std::string pattern;
  StringRef text;
  Location location;
  bool isMet = false;
};

/// In the `-re` forms, what stands between `{{` and `}}` is a regular expression.
std::string patternOf(StringRef text, bool hasExpressions) {
  std::string pattern;
  while (hasExpressions && text.contains("{{")) {
    auto [plain, rest] = text.split("{{");
    auto [expression, after] = rest.split("}}");
    pattern += llvm::Regex::escape(plain) + "(" + expression.str() + ")";
    text = after;
  }
  return pattern + llvm::Regex::escape(text);
}

std::vector<Expectation> findExpectations(const Source &source) {
  llvm::Regex form(R"(^expected-(error|note)(-re)? *(@([+-][0-9]{1,9}|above|below|unknown))? *\{\{(.+)\}\}$)");
  std::vector<Expectation> all;
  std::vector<size_t> waitingForLineBelow;
  uint32_t number = 0, lastPlainLine = 0;
  for (StringRef line : llvm::split(source.text, '\n')) {
    ++number;
    size_t start = std::min(line.find("expected-error", line.find('#')), line.find("expected-note", line.find('#')));
    if (start == StringRef::npos) {
      lastPlainLine = number;
      for (size_t index : std::exchange(waitingForLineBelow, {}))
        all[index].line = number;
      continue;
    }
    Location location{&source, number, static_cast<uint32_t>(start + 1)};
    SmallVector<StringRef> parts;
    if (!form.match(line.substr(start).rtrim(), &parts))
      throw Diagnostic(location, "write an expectation as expected-error {{text}} or expected-note@+1 {{text}}");
    StringRef offset = parts[4];
    int64_t distance = 0;
    llvm::to_integer(offset.ltrim('+'), distance, 10);
    int64_t target = offset == "unknown" ? UnknownLine : offset == "above" ? lastPlainLine : number + distance;
    if (offset == "below")
      waitingForLineBelow.push_back(all.size());
    all.push_back({parts[1], target, patternOf(parts[5], !parts[2].empty()), parts[5], location});
    if (std::string fault; !llvm::Regex(all.back().pattern).isValid(fault))
      throw Diagnostic(location, "bad regular expression: " + fault);
  }
  return all;
}

} // namespace

Error checkExpectedDiagnostics(const Source &source, Error outcome) {
  std::vector<Diagnostic> produced;
  llvm::handleAllErrors(
      std::move(outcome), [&](const Diagnostic &diagnostic) { produced.push_back(diagnostic); },
      [&](const llvm::ErrorInfoBase &other) { produced.emplace_back(Location(), other.message()); });
  std::vector<Expectation> expectations;
  if (Error failure = guarded([&] { expectations = findExpectations(source); }))
    return failure;

  Error faults = Error::success();
  auto report = [&](Error fault) { faults = llvm::joinErrors(std::move(faults), std::move(fault)); };
  for (const Diagnostic &diagnostic : produced) {
    Location location;
    for (const Diagnostic::Message &message : diagnostic.messages()) {
      StringRef kind = &message == diagnostic.messages().begin() ? "error" : "note";
      // A note with no place of its own stays at the message before it.
      if (message.file == source.name)
        location = {&source, message.line, message.column};
      auto match = llvm::find_if(expectations, [&](const Expectation &expectation) {
        return !expectation.isMet && expectation.kind == kind && expectation.line == location.line &&
               llvm::Regex(expectation.pattern).match(message.text);
      });
      if (match == expectations.end())
        report(errorAt(location, "unexpected {0}: {1}", kind, message.text));
      else
        match->isMet = true;
    }
  }
  for (const Expectation &expectation : expectations)
    if (!expectation.isMet)
      report(
          errorAt(expectation.location, "expected {0} \"{1}\" was not produced", expectation.kind, expectation.text));
  return faults;
}

} // namespace gradus
