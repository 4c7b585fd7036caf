#include "interpreter/Backend.h"
#include "ir/Printer.h"
#include "passes/Autodiff.h"
#include "passes/Simplify.h"
#include "test/passes/FiniteDifferences.h"

#include "llvm/Support/SaveAndRestore.h"

#include <gtest/gtest.h>

namespace gradus {
namespace {

constexpr int64_t Side = 4;

/// Writes smooth programs over square matrices, with nested branches, loops and tasks, and sizes that the data decide.
/// Decisions read only the integer input `n` and the trips, so that a small step never changes the path.
class ProgramWriter {
public:
  explicit ProgramWriter(unsigned seed) : random(seed) {
    Scope scope;
    for (const std::string &name : parameters)
      scope.matrices.push_back(program.input(name, uniformTensor(random, DType::Double, {Side, Side}, -1, 1)));
    scope.counts.push_back(program.input("n", uniformTensor(random, DType::Long, {}, 0, Side)));
    extend(scope, 3, 5);
    program.returnWeightedSum({scope.matrices.back(), pick(scope.matrices)});
  }

  std::string text() const {
    std::string printed;
    llvm::raw_string_ostream out(printed);
    print(*program.graph, out);
    return printed;
  }

  std::mt19937 random;
  TestProgram program;
  std::vector<std::string> parameters = {"a", "b", "c"};

private:
  struct Scope {
    Vals matrices;
    /// Each is in [0, Side).
    Vals counts;
  };

  int64_t below(int64_t count) { return random() % count; }
  Val pick(const Vals &values) { return below(2) ? values.back() : values[below(values.size())]; }

  void extend(Scope &scope, int depth, int statements) {
    for (int i = 0; i < statements; ++i)
      llvm::append_range(scope.matrices, depth > 0 && below(3) == 0 ? nested(scope, depth - 1) : Vals{plain(scope)});
  }

  Vals twoResults(Scope scope, int depth) {
    extend(scope, depth, below(4));
    return {pick(scope.matrices), pick(scope.matrices)};
  }

  Val product(Val x, Val y) { return squeeze(contract(unsqueeze(x, 2), unsqueeze(y, 0), {1}), {1}); }

  /// Many uses of `x` of one kind, whose gradients can be merged.
  Val manyUses(Val x, const Scope &scope) {
    Val total = pick(scope.matrices);
    int64_t kind = below(4), axis = below(2);
    for (int64_t use = 2 + below(6); use > 0; --use) {
      int64_t start = below(Side), size = 1 + below(Side - start);
      Val index = (iota(program.builder, size) * 2 + pick(scope.counts)) % Side;
      Val part = kind == 0   ? slice(x, axis, start, size)
                 : kind == 1 ? take(x, index, axis)
                 : kind == 2 ? product(total, x)
                             : slice(x, axis, Dim(pick(scope.counts)), 1);
      total = tanh(total + embed(part, axis, 0, Side));
    }
    return total;
  }

  Val plain(const Scope &scope) {
    Val x = pick(scope.matrices), y = pick(scope.matrices);
    int64_t axis = below(2), start = below(Side);
    switch (below(10)) {
    case 0: return sin(x * y);
    case 1: return (x * 1 + 0 - (-(-y))) * 0.5;
    case 2: return tanh(product(x, y));
    case 3: return transpose(reshape(reshape(transpose(x, 0, 1), {2, 8}), {Side, Side}), 0, 1);
    case 4: return slice(slice(concat({x, y, x}, axis), axis, 3 * Side - 1, 3 * Side, -1), axis, start * 2, Side);
    case 5: return slice(embed(x, axis, start * 2, 3 * Side, 1, 0.5), axis, below(2 * Side), Side) + y * 0.5;
    case 6: return cos(broadcastTo(sum(x, {axis}), x.sizes()) * fullLike(x, 0.25));
    case 7: return check(sin(pow(x, 2)), y == y, "a value is NaN");
    default: return manyUses(x, scope);
    }
  }

  Vals nested(const Scope &scope, int depth) {
    Builder &builder = program.builder;
    switch (below(6)) {
    case 0:
    case 1: {
      Val condition = below(4) ? pick(scope.counts) < 2 : builder.constant(below(2), DType::Bool);
      return builder.branch(
          condition, [&] { return twoResults(scope, depth); }, [&] { return twoResults(scope, depth); });
    }
    case 2: return task(scope, depth);
    case 3: return {growingLoop(scope, depth)};
    default: return loop(scope, depth);
    }
  }

  Vals task(const Scope &scope, int depth) {
    Builder &builder = program.builder;
    Node &node = builder.insert(Primitive::Task);
    Block &block = node.addBlock();
    {
      llvm::SaveAndRestore saved(builder.cursor, Builder::Cursor{&block});
      for (Val result : twoResults(scope, depth)) {
        block.terminator().addInput(result.value());
        node.addOutput(result.type());
      }
    }
    return {builder.call("gradus::wait", {builder[node.output(0)]}),
            builder.call("gradus::wait", {builder[node.output(1)]})};
  }

  /// A `for` of constant or varying length, one that may break, or a `while`.
  Vals loop(const Scope &scope, int depth) {
    Builder &builder = program.builder;
    int64_t kind = below(4);
    Val count = pick(scope.counts), yes = builder.constant(true, DType::Bool);
    Val maxTrips = kind == 0 ? count : builder.constant(kind == 3 ? INT64_MAX : below(Side), DType::Long);
    Vals initial{pick(scope.matrices), pick(scope.matrices)};
    return builder.loop(maxTrips, kind < 2 ? yes : count > 0, initial, [&](Val trip, const Vals &carried) {
      Scope inner = scope;
      llvm::append_range(inner.matrices, carried);
      inner.counts.push_back(trip);
      Vals next = twoResults(inner, depth);
      next.insert(next.begin(), kind < 2 ? yes : trip + 1 < count);
      return next;
    });
  }

  /// Carries a matrix that gains a row in each trip.
  Val growingLoop(const Scope &scope, int depth) {
    Val yes = program.builder.constant(true, DType::Bool), first = slice(pick(scope.matrices), 0, 0, 1);
    Val rows = program.builder.loop(pick(scope.counts), yes, {first}, [&](Val, const Vals &carried) {
      Scope inner = scope;
      inner.matrices.push_back(embed(carried[0], 0, 0, Side));
      return Vals{yes, concat({sin(carried[0]), slice(twoResults(inner, depth)[0], 0, 0, 1)}, 0)};
    })[0];
    return embed(rows, 0, 0, Side);
  }
};

TEST(RandomProgram, GradientsMatchFiniteDifferences) {
  size_t slopes = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    ProgramWriter writer(seed);
    SlopeComparison comparison = compareWithFiniteDifferences(writer.program, writer.parameters, writer.random);
    ASSERT_EQ(comparison.mismatch, "") << "seed " << seed << "\n" << writer.text();
    slopes += comparison.sloped.size();
  }
  EXPECT_GT(slopes, 300);
}

TEST(RandomProgram, TheCpuBackendGivesTheSameGradients) {
  std::unique_ptr<Backend> backend = throwIf(createBackend("cpu", {.threads = 2}));
  for (unsigned seed = 0; seed < 20; ++seed) {
    ProgramWriter writer(seed);
    Graph &graph = *writer.program.graph;
    throwIf(autodiff(graph, writer.parameters));
    for (const Node &node : graph.body().nodes())
      if (node.kind() == GradientMarker)
        llvm::for_each(node.inputs().drop_front(), [&](Value *value) { graph.body().terminator().addInput(value); });
    std::vector<Tensor> expected = resultsOf(graph, writer.program.inputs);

    std::unique_ptr<State> state = backend->createState();
    std::unique_ptr<Program> program = throwIf(backend->compile(graph.clone(), *state));
    for (auto [actual, wanted] : llvm::zip_equal(throwIf(program->run(writer.program.inputs)), expected))
      for (int64_t i = 0; i < wanted.numel(); ++i)
        ASSERT_NEAR(actual.get(i).toDouble(), wanted.get(i).toDouble(), 1e-9) << "seed " << seed;
  }
}

TEST(RandomProgram, SimplifyKeepsTheResult) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    ProgramWriter writer(seed);
    Graph &graph = *writer.program.graph;
    double before = resultsOf(graph, writer.program.inputs)[0].get(0).toDouble();
    throwIf(simplify(graph));
    // Only `pow` as a product may round otherwise.
    ASSERT_NEAR(resultsOf(graph, writer.program.inputs)[0].get(0).toDouble(), before, 1e-12) << "seed " << seed;
  }
}

} // namespace
} // namespace gradus
