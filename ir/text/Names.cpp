#include "ir/text/Names.h"

#include "ir/text/LiteralText.h"

#include "llvm/ADT/CachedHashString.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringMap.h"

namespace gradus {

static void collectValues(const Block &block, std::vector<const Value *> &values) {
  llvm::append_range(values, block.inputs());
  for (const Node &node : block.nodes()) {
    values.insert(values.end(), node.outputs().begin(), node.outputs().end());
    for (const Block *child : node.blocks())
      collectValues(*child, values);
  }
}

UniqueNames::UniqueNames(const Graph &graph) {
  std::vector<const Value *> values;
  collectValues(graph.body(), values);
  llvm::DenseSet<llvm::CachedHashStringRef> taken(llvm::NextPowerOf2(values.size() * 3 / 2));
  llvm::erase_if(values, [&](const Value *value) {
    return !value->name.empty() && taken.insert(llvm::CachedHashStringRef(value->name)).second;
  });

  // A new name is a prefix and that prefix's next number, so new names cannot meet each other.
  llvm::StringMap<uint64_t> counters;
  renamed.reserve(values.size());
  for (const Value *value : values) {
    std::string prefix = llvm::all_of(value->name, llvm::isDigit) ? "" : value->name + ".";
    uint64_t &counter = counters[prefix];
    std::string &name = renamed[value];
    do
      name = prefix + std::to_string(++counter);
    while (taken.contains(llvm::CachedHashStringRef(name)));
  }
}

StringRef UniqueNames::operator[](const Value *value) const {
  auto found = renamed.find(value);
  return found == renamed.end() ? value->name : found->second;
}

void printName(raw_ostream &out, StringRef name) {
  auto isPlain = [](char c) {
    return Scanner::isWordCharacter(c) || !llvm::isASCII(c) || (llvm::isPrint(c) && !StringRef(",():\"#").contains(c));
  };
  out << '%';
  if (llvm::all_of(name, isPlain) && !name.starts_with(" ") && !name.ends_with(" ") && !name.contains(NoBreakSpace))
    out << name;
  else
    printQuoted(out, name);
}

} // namespace gradus
