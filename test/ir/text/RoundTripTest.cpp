#include "test/ir/text/ThroughText.h"

#include "llvm/ADT/bit.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace gradus {
namespace {

using Kind = Type::Kind;
using test::textOf;
using test::throughText;

void expectKept(const Literal &literal, const Type &type) {
  Graph graph;
  Node &node = graph.body().insert("prim::Constant");
  node.addOutput(type);
  node.setAttribute("value", literal);
  node.setAttribute("untyped", literal);
  EXPECT_TRUE(throughText(graph)->body().nodes().front().attributes == node.attributes) << textOf(graph);
}

std::string randomText(std::mt19937_64 &random, StringRef alphabet) {
  std::string text(random() % 6, ' ');
  for (char &c : text)
    c = random() % 8 ? alphabet[random() % alphabet.size()] : static_cast<char>(random());
  return text;
}

TEST(RoundTrip, KeepsEveryBitOfANumber) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    expectKept(Scalar(static_cast<int64_t>(random())), Type(Kind::Int));
    if (auto real = llvm::bit_cast<double>(random()); !std::isnan(real))
      expectKept(Scalar(real), Type(Kind::Float));
  }
  for (double real : {0.0, -0.0, 1.0, 1e20, 0x1p63, 5e-324, -HUGE_VAL, std::nan(""), -std::nan("")})
    expectKept(Scalar(real), Type(Kind::Float));
  expectKept(Scalar(true), Type(Kind::Bool));
  expectKept(Scalar(true), Type(Kind::Scalar));
}

TEST(RoundTrip, KeepsEveryBitOfATensor) {
  std::mt19937_64 random(2);
  for (DType dtype : allDTypes())
    for (const Ints &sizes : {Ints{}, Ints{1}, Ints{1, 1}, Ints{0}, Ints{2, 0}, Ints{3}, Ints{10, 20, 10}}) {
      Tensor tensor(dtype, sizes);
      for (int64_t byte = 0; byte < tensor.byteCount(); ++byte)
        tensor.data()[byte] = static_cast<std::byte>(random() % (dtype == DType::Bool ? 2 : 256));
      for (int64_t position = 0; position < tensor.numel(); ++position)
        if (std::isnan(tensor.get(position).toDouble()))
          tensor.set(position, -0.0);
      expectKept(tensor, Type::tensor(dtype, sizes));
      expectKept(tensor, Type());
    }
  // The shortest digits of this float give its neighbour when they are read as a double first.
  expectKept(Tensor::full(DType::Float, {2}, llvm::bit_cast<float>(0x15AE43FDU)), Type());
}

TEST(RoundTrip, KeepsAnyString) {
  expectKept(std::string("no\u00A0break"), Type(Kind::Str));
  std::mt19937_64 random(3);
  for (int trial = 0; trial < 2000; ++trial)
    expectKept(randomText(random, "\\\"'#07)x\n"), Type(Kind::Str));
}

TEST(RoundTrip, KeepsInputNamesAndTellsAllValuesApart) {
  std::mt19937_64 random(4);
  for (int trial = 0; trial < 500; ++trial) {
    Graph graph;
    std::string inputName = "x" + randomText(random, " :,()=#%\"\t");
    std::vector<Value *> values = {graph.body().addInput(Type(), inputName)};
    std::vector<size_t> sources;
    for (int count = 0; count < 20; ++count) {
      Node &node = graph.body().insert("aten::neg");
      node.addInput(values[sources.emplace_back(random() % values.size())]);
      values.push_back(node.addOutput(Type()));
      values.back()->name = random() % 4 ? randomText(random, count % 2 ? "1.2" : " :=#\"") : inputName;
    }

    std::unique_ptr<Graph> copy = throughText(graph);
    values = {copy->body().inputs()[0]};
    EXPECT_EQ(values[0]->name, inputName);
    for (Node &node : copy->body().nodes()) {
      EXPECT_EQ(node.input(0), values[sources[values.size() - 1]]);
      values.push_back(node.output());
    }
  }
}

constexpr StringRef Sample = R"ir(version 3
graph(%self : __torch__.Net, %x : Float(2:3, 3:1, requires_grad=0, device=cuda:0), %d : Dict(str, int?[])):
  %t : Float(2, 1, 1) = prim::Constant[value=(1,.,.) = 0.01 * 1.5 (2,.,.) = -2 [ CPUFloatType{2,1,1} ]]()
  %l : (str, bool[], Long()) = prim::Constant[value=("\0)+\n", annotate(List[bool], [True]), {7})]()
  %c : bool = prim::isinstance[types=[int]](%x), scope: Net/a # comment
  %y, %z : complex = prim::If(%c)
    block0():
      %p : Tensor = ^f[Subgraph=<Graph>](2.0)(%x)
      %i : complex = prim::Constant[value=1.-2.j]()
      -> (%p, %i)
    block1():
      %f : Future[Tensor] = prim::fork_0(%t)
      -> (%x, %d)
  return (%y)
with prim::fork_0 = graph(%a):
  return (%a))ir";

TEST(RoundTrip, DamagedTextIsRefusedWithAPlaceOrReadsBack) {
  EXPECT_EQ(llvm::toString(readGraph("sample", Sample.str()).takeError()), "");
  std::mt19937_64 random(5);
  for (size_t trial = 0; trial < 10 * Sample.size(); ++trial) {
    std::string text = Sample.take_front(trial).str();
    if (trial >= Sample.size())
      text.replace(random() % text.size(), random() % 4, Sample.substr(random() % Sample.size(), random() % 4));
    Expected<std::unique_ptr<Graph>> graph = readGraph("sample", text);
    SCOPED_TRACE(text);
    if (graph)
      throughText(**graph);
    else
      EXPECT_TRUE(StringRef(llvm::toString(graph.takeError())).starts_with("sample:"));
  }
}

} // namespace
} // namespace gradus
