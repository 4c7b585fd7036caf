#include "train/BuildLazily.h"

#include "ir/Parser.h"
#include "test/interpreter/cache/EmptyCache.h"

namespace gradus::test {
namespace {

int builds = 0; // NOLINT(cppcoreguidelines-avoid-non-const-global-variables): a job can capture nothing.

struct CountedJob {
  int option = 0;

  Graphs build(const Graph &source, ArrayRef<Bindings> bindings, Type &resultType) const {
    ++builds;
    Graphs graphs;
    throwIf(specialize(*graphs.emplace_back(source.clone()), bindings[0]));
    resultType = graphs[0]->body().results()[0]->type;
    return graphs;
  }
};
GRADUS_FIELDS(CountedJob, option)

constexpr const char *Scaled = R"(graph(%x : Tensor, %w : Tensor, %factor : int):
  %offset : Float(1) = prim::Constant[value={1}]()
  %product : Tensor = aten::linear(%x, %w)
  %scaled : Tensor = aten::mul(%product, %factor)
  %y : Tensor = aten::add(%scaled, %offset)
  return (%y))";

class BuildLazilyTest : public EmptyCache {
protected:
  /// Whether a start from nothing but the cache builds the graph. Its result must be right either way.
  bool startBuilds() {
    std::unique_ptr<Backend> backend = throwIf(createBackend("cpu", options));
    Tensor x = Tensor::full(DType::Float, {rows, 3}, element), w = Tensor::full(DType::Float, {32, 3}, 1);
    Bindings bindings;
    for (const auto &[name, tensor] :
         {std::pair("x", x), {"w", w}, {"factor", Tensor::full(DType::Long, {}, factor)}}) {
      bindings.tensors[name] = Type::of(tensor);
      bindings.values.set(name, tensor);
    }
    std::unique_ptr<State> state = backend->createState();
    std::vector<Tensor> feeds = {x};
    isWeightInState ? state->set("w", w) : feeds.push_back(w);

    builds = 0;
    Type resultType;
    LazyGraph graph = buildLazily(job, *source, {bindings}, *backend, resultType).front();
    std::unique_ptr<Program> program = backend->findOrCompile(std::move(graph), *state);
    Tensor expected = Tensor::full(DType::Float, {rows, 32}, 3 * element * factor + offset);
    EXPECT_TRUE(resultType == Type::of(expected));
    EXPECT_TRUE(throwIf(program->run(feeds)).front() == expected);
    EXPECT_LE(builds, 1);
    return builds;
  }

  void expectOneMiss(StringRef change) {
    EXPECT_TRUE(startBuilds()) << change.str();
    EXPECT_FALSE(startBuilds()) << change.str();
  }

  std::unique_ptr<Graph> source = throwIf(readGraph("scaled.ir", Scaled));
  CountedJob job;
  BackendOptions options{.threads = 1};
  int64_t rows = 2, element = 1, factor = 2, offset = 1;
  bool isWeightInState = true;
};

TEST_F(BuildLazilyTest, BuildsAgainAfterEachChangeThatAProgramDependsOn) {
  expectOneMiss("the first start");
  job.option = 1;
  expectOneMiss("an option");
  rows = 5;
  expectOneMiss("a size");
  factor = 7;
  expectOneMiss("a number that is compiled in");
  source->body().nodes().front().setAttribute("value", Tensor::full(DType::Float, {1}, offset = 9));
  expectOneMiss("a constant that the text does not have");
  ++source->body().nodes().back().location.column;
  expectOneMiss("a place");
  isWeightInState = false;
  expectOneMiss("the state");
  options.threads = 2;
  expectOneMiss("the threads");
  for (const char *name : {"avx2", "neon"}) {
    ScopedVariable tiles("GRADUS_CPU_TILES", name);
    options.threads = 3;
    expectOneMiss("the processor");
  }
}

TEST_F(BuildLazilyTest, ElementsThatNoPassHasReadMayChange) {
  EXPECT_TRUE(startBuilds());
  element = 4;
  EXPECT_FALSE(startBuilds());
}

TEST_F(BuildLazilyTest, AProfileNeedsTheGraph) {
  EXPECT_TRUE(startBuilds());
  options.profile = true;
  EXPECT_TRUE(startBuilds());
}

TEST_F(BuildLazilyTest, AnyOneEntryMayBeDamaged) {
  EXPECT_TRUE(startBuilds());
  // The outline, the program and its machine code, which only compiling reads.
  std::vector<std::filesystem::path> all = entries();
  ASSERT_EQ(all.size(), 3);
  int misses = 0;
  for (const std::filesystem::path &entry : all) {
    std::filesystem::resize_file(entry, std::filesystem::file_size(entry) - 1);
    misses += startBuilds();
    EXPECT_FALSE(startBuilds());
  }
  EXPECT_EQ(misses, 2);
}

TEST_F(BuildLazilyTest, KeepsNothingOfAGraphWithPlacesInAForeignText) {
  Source foreign{"foreign.ir", "text"};
  source->body().nodes().back().location = {&foreign, 1, 1};
  EXPECT_TRUE(startBuilds());
  EXPECT_TRUE(startBuilds());
}

} // namespace
} // namespace gradus::test
