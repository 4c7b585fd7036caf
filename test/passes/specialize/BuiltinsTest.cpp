#include "passes/specialize/Builtins.h"

#include "llvm/ADT/StringSet.h"

#include <gtest/gtest.h>

namespace gradus::partial {
namespace {

llvm::StringSet<> builtinNames() {
  llvm::StringSet<> names = {"prim::fork"};
  for (ArrayRef<Builtin> group : {listBuiltins(), dictBuiltins(), objectBuiltins(), tensorBuiltins()})
    for (const Builtin &builtin : group)
      names.insert(builtin.name);
  return names;
}

TEST(Builtins, AreInTheOperatorTable) {
  llvm::StringSet<> names = builtinNames();
  for (StringRef name : names.keys())
    EXPECT_FALSE(overloadsOf(name).empty()) << name.str();
}

TEST(Builtins, CoverEveryEntryWithoutABody) {
  llvm::StringSet<> names = builtinNames();
  for (const Operator *op : allOperators()) {
    bool needsBuiltin = op->kind == Operator::Kind::Composite && !op->body && !op->functional;
    EXPECT_TRUE(!needsBuiltin || names.contains(op->name())) << op->schema.text;
  }
}

} // namespace
} // namespace gradus::partial
