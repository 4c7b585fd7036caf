#include "train/options/Flags.h"

#include "llvm/ADT/StringExtras.h"

namespace gradus {

FlagList join(std::initializer_list<FlagList> lists) {
  FlagList all;
  for (const FlagList &list : lists)
    llvm::append_range(all, list);
  return all;
}

Flags::Flags(const api::Options &given, const FlagList &known, StringRef taker) {
  for (const auto &[name, value] : given) {
    StringRef wanted = name;
    auto distance = [&](const Flag &flag) { return wanted.edit_distance(flag.name, true, /*MaxEditDistance=*/2); };
    const Flag &nearest = *std::ranges::min_element(known, {}, distance);
    if (nearest.name != name)
      throwIf(error("{0} has no option '{1}'{2}", taker, name,
                    distance(nearest) <= 2 ? gradus::format("; did you mean '{0}'?", nearest.name) : ""));
    values[name].push_back(value);
  }
}

std::string Flags::text(const Flag &flag, StringRef otherwise) const {
  return has(flag) ? values.at(flag.name).back() : otherwise.str();
}

std::string Flags::path(const Flag &flag) const {
  if (has(flag) && text(flag).empty())
    throwIf(error("--{0} needs a path", flag.name));
  return text(flag);
}

bool Flags::isOn(const Flag &flag, bool otherwise) const {
  if (!has(flag))
    return otherwise;
  std::string value = StringRef(text(flag)).lower();
  bool isTrue = value.empty() || value == "true" || value == "1";
  if (!isTrue && value != "false" && value != "0")
    throwIf(error("--{0}={1}: expected true or false", flag.name, text(flag)));
  return isTrue;
}

std::optional<int64_t> Flags::count(const Flag &flag, int64_t least, int64_t most) const {
  if (!has(flag))
    return std::nullopt;
  int64_t value = 0;
  if (StringRef(text(flag)).getAsInteger(0, value))
    throwIf(error("--{0}={1}: expected a whole number", flag.name, text(flag)));
  if (value < least || value > most)
    throwIf(error("--{0} must be {1}, but is {2}", flag.name,
                  most == INT64_MAX ? gradus::format("at least {0}", least)
                                    : gradus::format("from {0} to {1}", least, most),
                  value));
  return value;
}

std::optional<double> Flags::number(const Flag &flag) const {
  if (!has(flag))
    return std::nullopt;
  double value = 0;
  if (StringRef(text(flag)).getAsDouble(value))
    throwIf(error("--{0}={1}: expected a number", flag.name, text(flag)));
  return value;
}

std::optional<size_t> Flags::choice(const Flag &flag, ArrayRef<StringRef> names) const {
  if (!has(flag))
    return std::nullopt;
  const auto *found = llvm::find(names, text(flag));
  if (found == names.end())
    throwIf(error("--{0}={1}: expected {2} or {3}", flag.name, text(flag), llvm::join(names.drop_back(), ", "),
                  names.back()));
  return found - names.begin();
}

std::vector<std::string> Flags::items(const Flag &flag) const {
  std::vector<std::string> all;
  for (const std::string &value : list(flag))
    for (StringRef item : llvm::split(value, ','))
      all.push_back(item.str());
  return all;
}

llvm::StringMap<std::string> Flags::pairs(const Flag &flag) const {
  llvm::StringMap<std::string> all;
  for (StringRef pair : list(flag)) {
    auto [name, value] = pair.split('=');
    if (name.empty() || !pair.contains('='))
      throwIf(error("--{0} takes {1}, but got '{2}'", flag.name, flag.value, pair));
    all[name] = value.str();
  }
  return all;
}

} // namespace gradus
