#include "ir/Parser.h"
#include "upgraders/Upgrade.h"

#include "llvm/ADT/StringExtras.h"

#include <gtest/gtest.h>

namespace gradus {
namespace {

/// An upgrader of `my::f` that calls `callee`.
std::string entry(StringRef name, StringRef overload, StringRef argument, StringRef callee) {
  return gradus::format(
      "upgrader {0}\nreplaces my::f.{1}({2} x) -> Tensor\ngraph(%x : {2}):\n  %y = {3}(%x)\n  return (%y)\n", name,
      overload, argument, callee);
}

/// The operators of `my::f(%x)` after upgrading.
std::string upgraded(const UpgraderRegistry &registry, int64_t version, StringRef argument = "Tensor") {
  std::string text = gradus::format("graph(%x : {0}):\n  %y = my::f(%x)\n  return (%y)", argument);
  std::unique_ptr<Graph> graph = llvm::cantFail(readGraph("test", text, version));
  llvm::cantFail(upgrade(*graph, registry));
  SmallVector<StringRef> kinds;
  graph->body().walk([&](Node &node) { kinds.push_back(node.kind()); });
  return llvm::join(kinds, " ");
}

TEST(UpgraderRegistry, TakesTheOldestUpgraderThatCoversTheVersion) {
  UpgraderRegistry registry;
  llvm::cantFail(
      registry.add({"test", entry("f_4_7", "a", "Tensor", "my::middle") + entry("f_0_3", "a", "Tensor", "my::old")}));
  EXPECT_EQ(upgraded(registry, 0), "my::old");
  EXPECT_EQ(upgraded(registry, 3), "my::old");
  EXPECT_EQ(upgraded(registry, 4), "my::middle");
  EXPECT_EQ(upgraded(registry, 7), "my::middle");
  EXPECT_EQ(upgraded(registry, 8), "my::f");
}

TEST(UpgraderRegistry, EachOverloadHasItsOwnHistory) {
  UpgraderRegistry registry;
  llvm::cantFail(registry.add(
      {"test", entry("f_0_3", "a", "Tensor", "my::tensor") + entry("f_0_7", "b", "Scalar", "my::scalar")}));
  EXPECT_EQ(upgraded(registry, 3), "my::tensor");
  EXPECT_EQ(upgraded(registry, 5), "my::f");
  EXPECT_EQ(upgraded(registry, 5, "int"), "my::scalar");
}

TEST(UpgraderRegistry, DoesNotUpgradeAnUpgradersBody) {
  UpgraderRegistry registry = UpgraderRegistry::builtin();
  llvm::cantFail(registry.add({"test", entry("f_0_3", "a", "Tensor", "aten::gelu")}));
  EXPECT_EQ(upgraded(registry, 0), "aten::gelu");
}

TEST(UpgraderRegistry, IsAValue) {
  UpgraderRegistry original = UpgraderRegistry::builtin();
  UpgraderRegistry copy = original;
  llvm::cantFail(copy.add({"test", entry("f_0_3", "a", "Tensor", "my::old")}));
  EXPECT_EQ(upgraded(copy, 0), "my::old");
  EXPECT_EQ(upgraded(original, 0), "my::f");
  EXPECT_EQ(upgraded(UpgraderRegistry::builtin(), 0), "my::f");
}

TEST(UpgraderRegistry, AddsNothingFromAFaultyText) {
  UpgraderRegistry registry;
  EXPECT_TRUE(llvm::errorToBool(registry.add({"test", entry("f_0_3", "a", "Tensor", "my::old") + "upgrader"})));
  EXPECT_TRUE(registry.of("my::f").empty());
}

} // namespace
} // namespace gradus
