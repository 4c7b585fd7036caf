#include "test/random/Generator.h"

#include "ir/Parser.h"
#include "passes/Specialize.h"
#include "test/random/Recipes.h"
#include "upgraders/Upgrade.h"

#include "llvm/Support/SaveAndRestore.h"

namespace gradus::test {
namespace {

class Generator {
public:
  Generator(uint64_t seed, const ProgramOptions &options) : w(seed, options.maxElements), options(options) {
    w.usualType = options.usualType;
    w.version = w.oneIn(8) ? w.between(1, CurrentVersion - 1) : CurrentVersion;
    w.emptyOneIn = w.oneIn(12) ? 6 : w.emptyOneIn;
    // Some programs have only a few kinds of statement, which then meet each other often.
    int64_t oneKeptIn = w.oneOf({1, 1, 3, 6});
    for (const Recipe &recipe : allRecipes())
      if (menu.empty() || w.oneIn(oneKeptIn))
        menu.insert(menu.end(), recipe.weight, &recipe);
    for (const Recipe &recipe : allRecipes())
      if (recipe.name == options.favourite || (recipe.name == "versioned" && w.version != CurrentVersion))
        menu.insert(menu.end(), menu.size() / 4 + 1, &recipe);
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
  static constexpr int MaxDepth = 7;

  void addStatement() {
    for (int attempt = 0; attempt < 20; ++attempt) {
      Writer before = w;
      const Recipe &recipe = *menu[w.below(menu.size())];
      bool nests = w.depth < MaxDepth && w.oneIn(w.depth == 1 ? 20 : 3);
      StringRef name = !nests ? recipe.name : w.depth > 1 ? "nested control flow" : "control flow";
      Error failure = guarded([&] {
        llvm::append_range(w.visible, !nests                       ? Vars{recipe.write(w)}
                                      : w.depth == 1 && w.oneIn(8) ? Vars{task(recipe)}
                                      : w.oneIn(2)                 ? branch()
                                                                   : loop());
        if (w.depth == 1)
          requireValid();
      });
      if (!llvm::errorToBool(std::move(failure))) {
        used.insert(name);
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

  Var task(const Recipe &recipe) {
    llvm::SaveAndRestore visible(w.visible), writable(w.writable, {});
    return w.fork([&] { return recipe.write(w); });
  }

  /// What a branch or a loop starts from. The first is floating.
  Vars chooseStarts() {
    Vars starts{w.visible.emplace_back(w.floating())};
    while (starts.size() < 3 && w.oneIn(3))
      starts.push_back(w.visible[w.below(w.visible.size())]);
    return starts;
  }

  Vars newVarsLike(const Vars &models) {
    Vars values;
    for (const Var &x : models)
      values.push_back(w.newVar(x.dtype, x.sizes));
    return values;
  }

  /// A tensor of the type of `start` that depends on `source`, and does not grow from trip to trip.
  Var successor(const Var &start, Var source) {
    if (source.sizes != start.sizes)
      source = w.call("sum", {source, None});
    if (!isFloating(start.dtype))
      return w.call("add", {start, w.to(w.call("gt", {source, 0}), start.dtype), 1});
    return w.call("tanh", {w.call("add", {start, w.to(source, start.dtype), 1})});
  }

  /// Decided by a feed, by computed values, by a loop's trip, or by a size and so before the run.
  std::string condition() {
    Var x = w.visible.back();
    switch (w.below(5)) {
    case 0: return w.callForNumber("Bool", "bool", {w.call("gt", {w.call("sum", {x, None}), -0.3})});
    case 1:
      if (!w.trips.empty())
        return w.callForNumber("ne", "bool", {w.trips[w.below(w.trips.size())], 1});
      return w.callForNumber("gt", "bool", {RuntimeInt{w.callForNumber("numel", "int", {x})}, w.maxElements / 2});
    default: return w.callForNumber("Bool", "bool", {w.indices({}, 2)});
    }
  }

  /// Yields a tensor of the type of each of `starts`; in a loop, first whether to go on.
  void block(const std::string &header, const Vars &starts, bool isLoop) {
    llvm::SaveAndRestore visible(w.visible), writable(w.writable);
    llvm::SaveAndRestore depth(w.depth, w.depth + 1);
    w.line(header);
    w.depth += 1;
    llvm::append_range(w.visible, llvm::reverse(starts));
    for (int64_t count = w.below(3); count > 0; --count)
      addStatement();
    Vars results{successor(starts[0], w.visible.back())};
    for (const Var &start : llvm::drop_begin(starts))
      results.push_back(w.oneIn(4) ? start : successor(start, w.visible[w.below(w.visible.size())]));
    if (results.back().dtype == results[0].dtype && results.back().sizes == results[0].sizes && w.oneIn(2))
      std::swap(results[0], results.back());
    std::string goesOn = !isLoop ? "" : (w.oneIn(4) ? condition() : w.spell(true)) + ", ";
    w.line("-> (" + goesOn + namesOf(results) + ")");
  }

  Vars branch() {
    Vars starts = chooseStarts(), results = newVarsLike(starts);
    w.line(declarationsOf(results) + " = prim::If(" + condition() + ")");
    block("block0():", starts, false);
    block("block1():", starts, false);
    return results;
  }

  Vars loop() {
    Vars starts = chooseStarts(), carried = newVarsLike(starts), results = newVarsLike(starts);
    std::string operands = w.oneIn(3) ? w.spell(w.below(3)) : w.callForNumber("Int", "int", {w.indices({}, 4)});
    operands += ", " + (w.oneIn(8) ? condition() : w.spell(true));
    for (const Var &start : starts)
      operands += ", " + w.spell(start);
    std::string trip = w.newName("trip");
    w.line(declarationsOf(results) + " = prim::Loop(" + operands + ")");
    w.trips.push_back({trip});
    block("block0(" + trip + " : int, " + declarationsOf(carried) + "):", carried, true);
    w.trips.pop_back();
    return results;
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
