#pragma once

#include "ir/Support.h"

#include "llvm/Support/FormatVariadic.h"

namespace gradus {

/// A text that diagnostics quote.
struct Source {
  std::string name;
  std::string text;
};

/// A place in a source, counted from 1. The graph keeps the source alive.
struct Location {
  const Source *source = nullptr;
  uint32_t line = 0;
  uint32_t column = 0;

  explicit operator bool() const { return source != nullptr; }
};

/// Bad input: a cause, the place if there is one, and notes. Holds copies, so it outlives the source.
class Diagnostic : public llvm::ErrorInfo<Diagnostic> {
public:
  static char ID; // NOLINT(readability-identifier-naming): the name that llvm::ErrorInfo looks for.

  struct Message {
    std::string text;
    std::string file; ///< Empty when there is no place.
    std::string lineText;
    uint32_t line = 0;
    uint32_t column = 0;
  };

  Diagnostic(Location location, std::string text);
  Diagnostic &note(Location location, std::string text);

  /// The error, then its notes.
  ArrayRef<Message> messages() const { return parts; }
  /// Prints `FILE:LINE:COL: error: text`, the line and a caret, then the notes alike; without a place, `error: text`.
  void log(raw_ostream &out) const override;
  std::error_code convertToErrorCode() const override { return llvm::inconvertibleErrorCode(); }

private:
  std::vector<Message> parts;
};

/// `llvm::formatv` as a string. With no arguments, `text` is taken as it is.
template <class... Ts> std::string format(const char *text, const Ts &...values) {
  if constexpr (sizeof...(Ts) == 0)
    return text;
  else
    return llvm::formatv(text, values...).str();
}

template <class... Ts> Error errorAt(Location location, const char *text, const Ts &...values) {
  return llvm::make_error<Diagnostic>(location, gradus::format(text, values...));
}

template <class... Ts> Error error(const char *text, const Ts &...values) { return errorAt({}, text, values...); }

/// Formulas and passes throw a `Diagnostic`, so that they carry no checks. This turns it, or a lack of memory, into an
/// `Error`: every function that a layer exports does so, and no exception leaves the library.
Error guarded(function_ref<void()> work);

/// The inverse of `guarded`.
void throwIf(Error error);
template <class T> T throwIf(Expected<T> value) {
  throwIf(value.takeError());
  return std::move(*value);
}

} // namespace gradus
