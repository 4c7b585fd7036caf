#include "ir/Graph.h"

#include <gtest/gtest.h>

#include <random>

namespace gradus {
namespace {

TEST(Graph, UseListsFollowRandomEdits) {
  Graph graph;
  Block &body = graph.body();
  for (int count = 0; count < 4; ++count)
    body.addInput(Type());
  std::vector<Node *> nodes;
  for (int count = 0; count < 6; ++count)
    nodes.push_back(&body.insert("test::use"));

  std::mt19937 random(1);
  for (int edit = 0; edit < 2000; ++edit) {
    Node &node = *nodes[random() % nodes.size()];
    Value *value = body.inputs()[random() % 4];
    unsigned choice = node.inputs().empty() ? 0 : random() % 4;
    if (choice == 0)
      node.addInput(value);
    else if (choice == 1)
      node.setInput(random() % node.inputs().size(), value);
    else if (choice == 2)
      node.removeInput(random() % node.inputs().size());
    else
      value->replaceAllUsesWith(body.inputs()[random() % 4]);

    size_t uses = 0, operands = 0;
    for (Value *input : body.inputs())
      for (Use use : input->uses()) {
        ASSERT_EQ(use.user->input(use.index), input);
        ++uses;
      }
    for (Node *user : nodes)
      operands += user->inputs().size();
    ASSERT_EQ(uses, operands);
  }
}

TEST(Graph, CapturedValuesLeaveOutWhatTheBlocksDefine) {
  Graph graph;
  Value *outer = graph.body().addInput(Type()), *operand = graph.body().addInput(Type());
  Node &node = graph.body().insert("prim::Loop");
  node.addInput(operand);
  Block &block = node.addBlock();
  Node &inner = block.insert("aten::add");
  inner.setInputs({block.addInput(Type()), outer});
  block.terminator().setInputs({inner.addOutput(Type()), operand});
  EXPECT_EQ(node.capturedValues(), (SmallVector<Value *>{operand, outer}));
}

TEST(Graph, CapturesOfNestedNodesAreKnownAfterTheOutermost) {
  Graph graph;
  Value *outer = graph.body().addInput(Type());
  Node &node = graph.body().insert("prim::Loop");
  Block &block = node.addBlock();
  Value *carried = block.addInput(Type());
  Node &inner = block.insert("prim::If");
  inner.addBlock().terminator().setInputs({carried, outer, carried});
  KnownCaptures known;
  EXPECT_EQ(node.capturedValues(&known), SmallVector<Value *>{outer});
  EXPECT_EQ(known.lookup(&inner), (SmallVector<Value *>{carried, outer}));
}

} // namespace
} // namespace gradus
