#pragma once

#include "ir/Graph.h"

#include "llvm/ADT/StringMap.h"

#include <map>

namespace gradus {

using Sources = std::vector<std::shared_ptr<const Source>>;

/// Turns values into bytes, or back. For each type one function, `transcribe`, does both. Only the build that wrote the
/// bytes may read them.
class Archive {
public:
  using SourceList = ArrayRef<std::shared_ptr<const Source>>;

  /// A location is written as a position among `sources`.
  Archive(raw_ostream &out, SourceList sources) : sources(sources), out(&out) {}
  Archive(StringRef bytes, SourceList sources) : sources(sources), unread(bytes) {}

  /// Writing changes no value.
  template <class... Ts> void operator()(const Ts &...values) { (transcribe(*this, const_cast<Ts &>(values)), ...); }

  bool isReading() const { return !out; }
  void bytes(void *data, size_t count);
  /// Writes `value`, or gives what was written in its place.
  template <class T> T pass(T value) {
    transcribe(*this, value);
    return value;
  }

  SourceList sources;
  /// False once a value could not be written.
  bool isComplete = true;

private:
  raw_ostream *out = nullptr;
  StringRef unread;
};

/// Lets an `Archive` take a struct. Unless all of its fields are listed, this does not compile.
#define GRADUS_FIELDS(Struct, ...)                                                                                     \
  inline void transcribe(Archive &archive, Struct &whole) {                                                            \
    auto &[__VA_ARGS__] = whole;                                                                                       \
    archive(__VA_ARGS__);                                                                                              \
  }

template <class T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T>;

template <Plain T> void transcribe(Archive &archive, T &value) { archive.bytes(&value, sizeof value); }

/// Strings and vectors.
template <class List>
  requires requires(List list) { list.resize(0); }
void transcribe(Archive &archive, List &list) {
  size_t size = archive.pass(list.size());
  if (archive.isReading())
    list.resize(size);
  if constexpr (Plain<typename List::value_type>)
    archive.bytes(list.data(), size * sizeof list[0]);
  else
    for (auto &item : list)
      archive(item);
}

template <class T> void transcribe(Archive &archive, std::optional<T> &value) {
  if (archive.pass(value.has_value()))
    archive(archive.isReading() ? value.emplace() : *value);
}

/// `std::map` and `llvm::StringMap`, by name.
template <class Map>
  requires requires(Map map) { map.try_emplace(""); }
void transcribe(Archive &archive, Map &map) {
  size_t size = archive.pass(size_t{map.size()});
  if (archive.isReading()) {
    while (size--)
      archive(map[archive.pass(std::string())]);
    return;
  }
  for (auto &[name, value] : map)
    archive(std::string(name), value);
}

void transcribe(Archive &archive, Scalar &scalar);
void transcribe(Archive &archive, Tensor &tensor);
void transcribe(Archive &archive, Type &type);
void transcribe(Archive &archive, Location &location);

} // namespace gradus
