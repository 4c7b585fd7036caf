#pragma once

#include "ir/Diagnostic.h"
#include "tools/common/Tool.h"

namespace gradus {

/// An option `--name=VALUE` that `--help` lists.
template <class T, class Option = llvm::cl::opt<T>> struct Flag : Option {
  template <class... Modifiers>
  Flag(StringRef name, StringRef value, StringRef help, const Modifiers &...modifiers)
      : Option(name, llvm::cl::value_desc(value), llvm::cl::desc(help), llvm::cl::cat(toolOptions()), modifiers...) {}

  bool isGiven() const { return this->getNumOccurrences() > 0; }
};

using RepeatedFlag = Flag<std::string, llvm::cl::list<std::string>>;

/// The value of an option if it is given. Throws a `Diagnostic` if it is out of range.
inline std::optional<int64_t> countFrom(const Flag<int64_t> &flag, int64_t least, int64_t most = INT64_MAX) {
  if (!flag.isGiven())
    return std::nullopt;
  if (flag < least || flag > most)
    throwIf(error("--{0} must be {1}, but is {2}", flag.ArgStr,
                  most == INT64_MAX ? gradus::format("at least {0}", least)
                                    : gradus::format("from {0} to {1}", least, most),
                  flag.getValue()));
  return flag.getValue();
}

} // namespace gradus
