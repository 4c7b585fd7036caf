#pragma once

#include "ir/Type.h"

#include <random>

namespace gradus::test {

/// A tensor of the program that is being written.
struct Var {
  std::string name;
  DType dtype = DType::Float;
  Ints sizes;

  int64_t rank() const { return sizes.size(); }
  std::string declaration() const;
};
using Vars = std::vector<Var>;

/// An `int` of the program whose value only a run shows.
struct RuntimeInt {
  std::string name;
};

/// What an operator is given: a value of the program, a list of them, or a constant.
struct Operand {
  Operand(Var tensor) : tensors{std::move(tensor)} {}
  Operand(Vars list) : type("Tensor[]"), tensors(std::move(list)) {}
  Operand(RuntimeInt number) : type("int"), name(std::move(number.name)) {}
  Operand(std::nullopt_t) : type("NoneType") {}
  Operand(bool flag) : type("bool"), literal(flag ? "1" : "0") {}
  Operand(int number) : Operand(int64_t{number}) {}
  Operand(int64_t number) : type("int"), literal(std::to_string(number)) {}
  Operand(DType dtype) : Operand(static_cast<int>(dtype)) {}
  Operand(double number) : type("float"), literal(std::to_string(number)) {}
  Operand(const char *text) : type("str"), literal('"' + std::string(text) + '"') {}
  Operand(const Ints &list);
  Operand(const std::vector<double> &list);

  std::string type, literal, name;
  Vars tensors;
};
inline constexpr std::nullopt_t None = std::nullopt;

/// Writes a graph as text, and makes the random choices. What is not valid throws a `Diagnostic`, so a recipe need only
/// be right most of the time. A copy is a point to go back to.
///
/// An input's name says what it is: `w3` a weight, `buffer3` something the graph writes to, `x3` a feed, and `x3_of7` a
/// feed of indices below 7.
class Writer {
public:
  Writer(uint64_t seed, int64_t maxElements) : maxElements(maxElements), random(seed) {}

  int64_t maxElements;
  int64_t version = 10;
  DType usualType = DType::Float;
  /// How seldom a short axis is empty.
  int64_t emptyOneIn = 60;
  /// What the next statement may read, and those of them that it may write to.
  Vars visible, writable;
  std::vector<RuntimeInt> trips;
  std::mt19937_64 random;

  int64_t below(int64_t count) { return count > 1 ? random() % count : 0; }
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  bool oneIn(int64_t count) { return below(count) == 0; }
  template <class T> T oneOf(std::initializer_list<T> choices) { return choices.begin()[below(choices.size())]; }

  /// A size up to `limit`, most often at or beside a multiple of some vector's width.
  int64_t extent(int64_t limit);
  Ints shape(int64_t rank, int64_t elements);
  Ints permutation(int64_t rank);
  /// Other sizes with as many elements.
  Ints factors(const Ints &sizes, int64_t rank);
  DType anyType() { return allDTypes()[below(allDTypes().size())]; }
  /// `count` of the choices, most often all the same.
  Ints draw(int64_t count, std::initializer_list<int64_t> choices);
  int64_t axisOf(const Var &x) { return below(x.rank()); }

  Var input(StringRef role, DType dtype, const Ints &sizes);
  Var weight(DType dtype, const Ints &sizes) { return input("w", dtype, sizes); }
  Var indices(const Ints &sizes, int64_t limit);
  /// A visible tensor, most often the latest, or a new one.
  Var any(int64_t minRank = 0);
  Var floating(int64_t minRank = 0) { return asFloating(any(minRank)); }
  Var asFloating(const Var &x) { return isFloating(x.dtype) ? x : to(x, usualType); }
  /// A floating tensor of just this rank.
  Var ofRank(int64_t rank);
  /// A visible tensor of these sizes, or else a new one, which may lie in memory in any order and with gaps.
  Var like(DType dtype, const Ints &sizes);
  /// The same, with some axes left to broadcasting.
  Var broadcastable(DType dtype, Ints sizes);
  Var mask(const Ints &sizes) { return call("gt", {broadcastable(DType::Float, sizes), 0.1}); }
  /// At least a half.
  Var positive(const Var &x) { return call("add", {call("abs", {x}), 0.5, 1}); }
  Operand perhapsWeight(DType dtype, const Ints &sizes) { return oneIn(3) ? Operand(None) : weight(dtype, sizes); }
  Var to(const Var &x, DType dtype) { return x.dtype == dtype ? x : call("to", {x, dtype, false, false, None}); }

  /// Applies `aten::NAME`.
  Var call(StringRef name, const std::vector<Operand> &operands) { return callForAll(name, operands, 1)[0]; }
  Vars callForAll(StringRef name, const std::vector<Operand> &operands, int resultCount);
  /// Applies an operator whose result is no tensor, and gives that result's name.
  std::string callForNumber(StringRef name, StringRef type, const std::vector<Operand> &operands);
  /// The name of an operand, after the lines that define it.
  std::string spell(const Operand &operand);
  Var newVar(DType dtype, const Ints &sizes) { return {newName("v"), dtype, sizes}; }
  std::string newName(StringRef prefix) { return '%' + prefix.str() + std::to_string(nextName++); }
  void line(const std::string &text) { body += std::string(2 * depth, ' ') + text + '\n'; }
  int depth = 1;
  /// Puts the lines that `write` adds into a subgraph, forks that and waits for it. There can be no fork inside.
  Var fork(function_ref<Var()> write);

  static void require(bool condition);
  bool isRead(const Var &x) const { return llvm::is_contained(read, x.name); }
  std::string text(const Vars &results) const;

private:
  std::string spellCall(StringRef name, const std::vector<Operand> &operands);
  std::vector<Type> typesOf(StringRef name, const std::vector<Operand> &operands, int resultCount) const;

  Vars inputs;
  std::vector<std::string> read;
  std::string body, subgraphs;
  int nextName = 0;
};

/// `%a, %b`, and the same with their types.
std::string namesOf(const Vars &values);
std::string declarationsOf(const Vars &values);

} // namespace gradus::test
