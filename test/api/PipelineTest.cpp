#include "Fixtures.h"

namespace gradus::api {
namespace {

using Names = std::vector<std::string>;

Graph branchGraph() {
  return Graph::parse(R"(graph(%x : Tensor, %c : bool):
  %a : Tensor = aten::relu(%x), scope: net.first
  %b : Tensor = prim::If(%c)
    block0():
      %inner : Tensor = aten::relu(%a)
      -> (%inner)
    block1():
      -> (%a)
  return (%b))",
                      "branch.ir");
}

Graph negation() { return Graph::parse("graph(%x : Tensor):\n  %y : Tensor = aten::neg(%x)\n  return (%y)"); }

float resultFor(const Graph &graph, float x) {
  return floatsOf(run(graph, Views{Floats{"x", {}, {x}}, Longs{"c", {}, {1}}}, {{"backend", "reference"}}).at(0))
      .front();
}

Graph edited(const Graph &graph, std::function<void(Editor &)> pass) {
  Pipeline pipeline;
  pipeline.addPass("mine", std::move(pass));
  return pipeline.run(graph, Names{"mine"});
}

TEST(Graph, PrintsWhatItParsesAndNamesThePlaceOfAnError) {
  EXPECT_EQ(Graph::parse(branchGraph().text()).text(), branchGraph().text());
  EXPECT_REFUSED(Graph::parse("graph():\n  return (%y)", "mine.ir"), "mine.ir:2:11: error:");
  EXPECT_REFUSED(Graph().text(), "the graph is empty");
}

TEST(Graph, RunsOnceWithGradients) {
  std::vector<Tensor> outputs = run(dotGraph(), Views{rows({2, 3}), Floats{"w", {1}, {4}}}, {{"grad", "w"}});
  ASSERT_EQ(outputs.size(), 2U);
  EXPECT_EQ(floatsOf(outputs[0]).front(), 20);
  EXPECT_EQ(outputs[1].name, "grad.w");
  EXPECT_EQ(floatsOf(outputs[1]).front(), 5);
}

TEST(Pipeline, RunsBuiltInPassesWithOptions) {
  Graph graph = Graph::parse("graph(%w : Float(2)):\n  %loss : Tensor = aten::sum(%w)\n  return (%loss)");
  Graph step =
      Pipeline({{"lr", "0.25"}, {"momentum", "0"}}).run(graph, Names{"autodiff", "apply-optimizer", "fuse-sgd"});
  Session session(step, {{"optimizer", "none"}}, Views{Floats{"w", {2}, {1, 2}}});
  session.step({});
  EXPECT_EQ(floatsOf(session.read("w")), (std::vector<float>{0.75, 1.75}));
  EXPECT_REFUSED(Pipeline().run(graph, Names{"inline"}), "there is no pass named 'inline'");
}

TEST(Pipeline, KeepsItsUpgradersToItself) {
  Graph old = Graph::parse("graph(%x : Tensor):\n  %y : Tensor = my::flip(%x)\n  return (%y)", "old.ir", 2);
  Pipeline pipeline;
  pipeline.addUpgraders("upgrader flip_0_2\nreplaces my::flip(Tensor self) -> Tensor\n"
                        "graph(%x : Tensor):\n  %y : Tensor = aten::neg(%x)\n  return (%y)");
  EXPECT_EQ(resultFor(pipeline.run(old, Names{"upgrade"}), 3), -3);
  EXPECT_REFUSED(resultFor(Pipeline().run(old, Names{"upgrade"}), 3), "my::flip");
}

TEST(Editor, ShowsNodesAndValues) {
  edited(branchGraph(), [](Editor &editor) {
    Names kinds;
    for (Node *node : editor.nodes())
      kinds.push_back(editor.kind(node));
    EXPECT_EQ(kinds, (Names{"aten::relu", "prim::If", "aten::relu", "prim::Return", "prim::Return", "prim::Return"}));
    Node *first = editor.nodes().front();
    EXPECT_EQ(editor.scope(first), "net.first");
    EXPECT_EQ(editor.attribute(first, "value"), std::nullopt);
    Value *a = editor.outputs(first).at(0);
    EXPECT_EQ(editor.name(a), "a");
    EXPECT_EQ(editor.definer(a), first);
    EXPECT_EQ(editor.users(a).size(), 2U);
    EXPECT_EQ(editor.type(editor.graphInputs().at(1)), "bool");
    EXPECT_EQ(editor.definer(editor.inputs(first).at(0)), nullptr);
  });
  edited(classifierGraph(), [](Editor &editor) { EXPECT_EQ(editor.attribute(editor.nodes().at(3), "value"), "6"); });
}

TEST(Editor, ReplacesInsertsAndErasesOnACopy) {
  Graph graph = branchGraph();
  auto forEachRelu = [&](auto edit) {
    return edited(graph, [&](Editor &editor) {
      for (Node *node : editor.nodes())
        if (editor.kind(node) == "aten::relu")
          edit(editor, node);
    });
  };
  Graph replaced = forEachRelu([](Editor &editor, Node *node) { editor.replace(node, negation()); });
  EXPECT_EQ(resultFor(replaced, -3), -3);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "%a : Tensor = aten::neg(%x), scope: net.first", replaced.text());

  Graph bypassed = forEachRelu([](Editor &editor, Node *node) {
    editor.replaceUses(editor.outputs(node)[0], editor.inputs(node)[0]);
    editor.erase(node);
  });
  EXPECT_EQ(resultFor(bypassed, -3), -3);

  Graph negated = edited(graph, [](Editor &editor) {
    Node *end = editor.nodes().back();
    editor.setInput(end, 0, editor.insert(end, negation(), editor.inputs(end)).at(0));
  });
  EXPECT_EQ(resultFor(negated, 3), -3);
  EXPECT_EQ(resultFor(graph, -3), 0);
}

TEST(Editor, RefusesWhatWouldBreakTheGraph) {
  auto failureOf = [](auto edit) {
    return errorOf([&] { edited(branchGraph(), [&](Editor &editor) { edit(editor, editor.nodes()); }); });
  };
  using Nodes = const std::vector<Node *> &;
  std::pair<std::string, const char *> cases[] = {
      {failureOf([](Editor &editor, Nodes nodes) { editor.erase(nodes[0]); }), "branch.ir:2:"},
      {failureOf([](Editor &editor, Nodes nodes) { editor.erase(nodes.back()); }), "must keep its return"},
      {failureOf([](Editor &editor, Nodes nodes) { editor.setInput(nodes[0], 1, nullptr); }), "has no input 1"},
      {failureOf([](Editor &editor, Nodes nodes) { editor.insert(nodes[0], negation(), {}); }), "takes 1 inputs"},
      {failureOf([](Editor &editor, Nodes nodes) { editor.setInput(nodes[0], 0, editor.outputs(nodes[1])[0]); }),
       "the pass 'mine' left the graph like this"},
      {failureOf([](Editor &editor, Nodes nodes) {
         editor.replaceUses(editor.outputs(nodes[1])[0], editor.graphInputs()[0]);
         editor.erase(nodes[1]);
         editor.replace(nodes[2], negation());
       }),
       "this aten::relu has been erased"},
      {failureOf([](Editor &editor, Nodes nodes) {
         editor.replace(nodes[0], negation());
         editor.setInput(nodes[2], 0, editor.outputs(nodes[0])[0]);
       }),
       "input 0 is not defined before this node"}};
  for (const auto &[text, words] : cases)
    EXPECT_PRED_FORMAT2(testing::IsSubstring, words, text);
  EXPECT_THROW(edited(branchGraph(), [](Editor &) { throw std::domain_error("mine"); }), std::domain_error);
}

} // namespace
} // namespace gradus::api
