#include "test/random/Generator.h"

#include "ir/Parser.h"
#include "passes/Specialize.h"
#include "test/random/Recipes.h"
#include "upgraders/Upgrade.h"

namespace gradus::test {
namespace {

class Generator {
public:
  Generator(uint64_t seed, const ProgramOptions &options) : w(seed, options.maxElements), options(options) {
    w.usualType = options.usualType;
    w.version = w.oneIn(8) ? w.oneOf({3, 4, 7, 9}) : CurrentVersion;
    // Some programs have only a few kinds of statement, which then meet each other often.
    int64_t oneKeptIn = w.oneOf({1, 1, 3, 6});
    for (const Recipe &recipe : llvm::concat<const Recipe>(tensorRecipes(), layerRecipes()))
      if (menu.empty() || w.oneIn(oneKeptIn))
        menu.insert(menu.end(), recipe.weight, &recipe);
  }

  RandomProgram run() {
    for (int count = 0; count < options.statements || w.visible.empty(); ++count)
      addStatement();
    Vars results;
    for (const Var &x : w.visible)
      if (!w.isRead(x) || &x == &w.visible.back() || w.oneIn(10))
        results.push_back(x);
    return {w.text(options.hasLoss ? Vars{lossOf(results)} : results), used};
  }

private:
  static constexpr int MaxDepth = 5;

  void addStatement() {
    for (int attempt = 0; attempt < 20; ++attempt) {
      Writer before = w;
      const Recipe &recipe = *menu[w.below(menu.size())];
      bool nests = w.depth < MaxDepth && w.oneIn(20);
      Error failure = guarded([&] {
        Var result = !nests ? recipe.write(w) : w.oneIn(2) ? branch() : loop();
        w.visible.push_back(result);
        if (w.depth == 1)
          requireValid();
      });
      if (!llvm::errorToBool(std::move(failure))) {
        used.insert(nests ? "control flow" : recipe.name);
        return;
      }
      before.random = w.random;
      w = std::move(before);
    }
  }

  /// Whether a write is allowed depends on what aliases what, which a call alone does not show.
  void requireValid() const {
    std::unique_ptr<Graph> graph = throwIf(readGraph("random.ir", w.text(w.visible)));
    if (w.version != CurrentVersion)
      throwIf(upgrade(*graph));
    throwIf(specialize(*graph, {.useDeclaredTypes = true}));
  }

  /// A block that yields `prefix`, then a new tensor of the type of `start`.
  void block(const std::string &header, const std::string &prefix, const Var &start) {
    Vars visible = w.visible, writable = w.writable;
    w.depth += 1;
    w.line(header);
    w.depth += 1;
    w.visible.push_back(start);
    for (int64_t count = w.below(3); count > 0; --count)
      addStatement();
    Var last = w.to(w.visible.back(), start.dtype);
    Var result = w.call("add", {start, last.sizes == start.sizes ? last : w.call("sum", {last, None}), 1});
    w.line("-> (" + prefix + w.call("tanh", {result}).name + ")");
    w.depth -= 2;
    w.visible = visible;
    w.writable = writable;
  }

  Var branch() {
    Var x = w.floating(), result = w.newVar(x.dtype, x.sizes);
    std::string condition = w.callForNumber("Bool", "bool", {w.indices({}, 2)});
    w.line(result.declaration() + " = prim::If(" + condition + ")");
    block("block0():", "", x);
    block("block1():", "", x);
    return result;
  }

  Var loop() {
    Var x = w.floating(), carried = w.newVar(x.dtype, x.sizes), result = w.newVar(x.dtype, x.sizes);
    std::string count = w.oneIn(3) ? w.spell(w.below(3)) : w.callForNumber("Int", "int", {w.indices({}, 4)});
    std::string yes = w.spell(true), trip = w.newName("trip");
    w.line(result.declaration() + " = prim::Loop(" + count + ", " + yes + ", " + w.spell(x) + ")");
    w.trips.push_back({trip});
    block("block0(" + trip + " : int, " + carried.declaration() + "):", yes + ", ", carried);
    w.trips.pop_back();
    return result;
  }

  Var lossOf(const Vars &terms) {
    w.maxElements = MaxElements / 16;
    std::optional<Var> loss;
    for (const Var &term : terms) {
      Var x = w.to(term, computeType(w.usualType));
      // The first factor is a weight, so that there is always something to train.
      Var weighted = w.call("mul", {x, loss && w.oneIn(3) ? x : w.input(loss ? "x" : "w", x.dtype, x.sizes)});
      Var part = w.call(product(x.sizes) ? "mean" : "sum", {weighted, None});
      loss = loss ? w.call("add", {*loss, part, 1}) : part;
    }
    return *loss;
  }

  Writer w;
  const ProgramOptions &options;
  std::vector<const Recipe *> menu;
  std::set<StringRef> used;
};

} // namespace

RandomProgram generateProgram(uint64_t seed, const ProgramOptions &options) { return Generator(seed, options).run(); }

} // namespace gradus::test
