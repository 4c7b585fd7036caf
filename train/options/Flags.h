#pragma once

#include "include/gradus/base.hpp"
#include "ir/Diagnostic.h"

#include "llvm/ADT/StringMap.h"

namespace gradus {

/// An option of the tools and of the library. It is only a description, so it can be a constant beside its reader.
using Flag = api::OptionInfo;
using FlagList = std::vector<Flag>;

FlagList join(std::initializer_list<FlagList> lists);

/// The options that were given, as text. Every failure throws a `Diagnostic`.
class Flags {
public:
  /// Refuses a name that is not among `known`, which are the options of `taker`.
  Flags(const api::Options &given, const FlagList &known, StringRef taker);

  bool has(const Flag &flag) const { return values.contains(flag.name); }
  std::vector<std::string> list(const Flag &flag) const { return values.lookup(flag.name); }
  // These read the last value.
  std::string text(const Flag &flag, StringRef otherwise = "") const;
  /// Empty only if the option is not given.
  std::string path(const Flag &flag) const;
  bool isOn(const Flag &flag, bool otherwise = false) const;
  std::optional<int64_t> count(const Flag &flag, int64_t least, int64_t most = INT64_MAX) const;
  std::optional<double> number(const Flag &flag) const;
  /// The value's position among `names`.
  std::optional<size_t> choice(const Flag &flag, ArrayRef<StringRef> names) const;
  /// The items of all values, which commas part.
  std::vector<std::string> items(const Flag &flag) const;
  /// The values of the form `NAME=VALUE`. Of two with one name, the later wins.
  llvm::StringMap<std::string> pairs(const Flag &flag) const;

private:
  llvm::StringMap<std::vector<std::string>> values;
};

} // namespace gradus
