#include "passes/PassRunner.h"
#include "ir/Parser.h"

#include <gtest/gtest.h>

namespace gradus {
namespace {

std::unique_ptr<Graph> twoNodes() {
  return llvm::cantFail(readGraph("test.ir", "graph(%x):\n  %y = aten::neg(%x)\n  %z = aten::relu(%y)\n  return (%z)"));
}

Error doNothing(Graph &) { return Error::success(); }

TEST(PassRunner, NamesThePassThatBrokeTheGraph) {
  PassRunner runner;
  runner.add("harmless", doNothing);
  runner.add("reorder", [](Graph &graph) {
    graph.body().nodes().front().moveTo(graph.body());
    return Error::success();
  });
  runner.add("unreached", doNothing);
  std::string message = llvm::toString(runner.run(*twoNodes()));
  EXPECT_TRUE(StringRef(message).starts_with("test.ir:3:8: error: aten::relu: input 0 is not defined")) << message;
  EXPECT_TRUE(StringRef(message).contains("the pass 'reorder'")) << message;
  ASSERT_EQ(runner.timings().size(), 2U);
  EXPECT_EQ(runner.timings()[0].name, "harmless");
  EXPECT_EQ(runner.timings()[0].nodes, 2U);
}

TEST(PassRunner, PassesOnWhatAPassThrows) {
  PassRunner runner;
  runner.add("refuse", [](Graph &) -> Error { throw Diagnostic({}, "bad input"); });
  EXPECT_EQ(llvm::toString(runner.run(*twoNodes())), "error: bad input");
}

} // namespace
} // namespace gradus
