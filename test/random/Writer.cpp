#include "test/random/Writer.h"

#include "ir/Parser.h"
#include "passes/Specialize.h"
#include "upgraders/Upgrade.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

namespace gradus::test {

std::string Var::declaration() const { return gradus::format("{0} : {1}", name, Type::tensor(dtype, sizes)); }

std::string namesOf(const Vars &values) {
  return llvm::join(llvm::map_range(values, [](const Var &x) { return x.name; }), ", ");
}

std::string declarationsOf(const Vars &values) {
  std::string text;
  for (const Var &x : values)
    text += (text.empty() ? "" : ", ") + x.declaration();
  return text;
}

Operand::Operand(const Ints &list)
    : type("int[]"), literal(list.empty() ? "annotate(List[int], [])" : toString(list)) {}

Operand::Operand(const std::vector<double> &list)
    : type("float[]"), literal(gradus::format("[{0:$[, ]@[F3]}]", llvm::make_range(list.begin(), list.end()))) {}

void Writer::require(bool condition) {
  if (!condition)
    throw Diagnostic({}, "the recipe does not fit here");
}

int64_t Writer::extent(int64_t limit) {
  if (limit < 8)
    return oneIn(emptyOneIn) ? 0 : between(1, limit);
  int64_t size = between(limit / 3, limit), unit = oneOf({2, 4, 8, 16, 32, 64, 256});
  switch (below(8)) {
  case 0: return between(1, 7);
  case 1:
  case 2: return size;
  case 3: return llvm::bit_floor<uint64_t>(limit);
  case 4: return size < unit ? size : size / unit * unit + oneOf({-1, 1});
  default: return size < unit ? size : size / unit * unit;
  }
}

Ints Writer::permutation(int64_t rank) {
  Ints order;
  for (int64_t axis = 0; axis < rank; ++axis)
    order.insert(order.begin() + below(axis + 1), axis);
  return order;
}

Ints Writer::draw(int64_t count, std::initializer_list<int64_t> choices) {
  Ints values(count, oneOf(choices));
  for (int64_t &value : values)
    value = oneIn(4) ? oneOf(choices) : value;
  return values;
}

Ints Writer::shape(int64_t rank, int64_t elements) {
  Ints sizes(rank);
  for (int64_t axis : permutation(rank)) {
    double exponent = rank == 1 ? 1 : oneOf({0.5, 1.0, 1.0, 1.5}) / rank;
    sizes[axis] = extent(std::llround(std::pow(elements, exponent)));
    elements = std::max<int64_t>(elements / std::max<int64_t>(sizes[axis], 1), 1);
    --rank;
  }
  return sizes;
}

Ints Writer::factors(const Ints &sizes, int64_t rank) {
  Ints result(rank, 1);
  int64_t rest = product(sizes);
  require(rank > 0);
  for (int64_t factor = 2; factor <= rest; ++factor)
    for (; rest % factor == 0; rest /= factor)
      result[below(rank)] *= factor;
  result[below(rank)] *= rest;
  return result;
}

Var Writer::input(StringRef role, DType dtype, const Ints &sizes) {
  require(product(sizes) <= 8 * maxElements);
  return inputs.emplace_back(Var{newName(role), dtype, sizes});
}

Var Writer::indices(const Ints &sizes, int64_t limit) {
  require(limit > 0);
  input("x", DType::Long, sizes);
  inputs.back().name += "_of" + std::to_string(limit);
  return inputs.back();
}

Var Writer::any(int64_t minRank) {
  for (int attempt = 0; attempt < 4 && !visible.empty(); ++attempt) {
    const Var &x = attempt == 0 && !oneIn(3) ? visible.back() : visible[below(visible.size())];
    // Left alone, reductions would soon make every value tiny.
    if (x.rank() >= minRank && (product(x.sizes) >= maxElements / 50 || oneIn(4)))
      return x;
  }
  Ints sizes = shape(std::max<int64_t>(minRank, between(1, 4)), maxElements);
  return visible.emplace_back(oneIn(10) ? input("x", anyType(), sizes) : input(oneIn(3) ? "w" : "x", usualType, sizes));
}

Var Writer::ofRank(int64_t rank) {
  Var x = floating();
  if (x.rank() == rank)
    return x;
  if (oneIn(3))
    return visible.emplace_back(input("x", usualType, shape(rank, maxElements)));
  if (x.rank() > rank && oneIn(2))
    return call("flatten", {x, rank - 1, -1});
  return call("reshape", {x, factors(x.sizes, rank)});
}

Var Writer::like(DType dtype, const Ints &sizes) {
  for (const Var &x : visible)
    if (x.sizes == sizes && oneIn(3))
      return to(Var(x), dtype);
  StringRef role = isFloating(dtype) && !oneIn(3) ? "w" : "x";
  int64_t rank = sizes.size(), axis = below(rank);
  Ints stored = sizes, order = permutation(rank);
  switch (rank ? below(6) : 5) {
  case 0:
  case 1:
    for (auto [position, source] : llvm::enumerate(order))
      stored[source] = sizes[position];
    return call("permute", {input(role, dtype, stored), order});
  case 2: {
    int64_t start = below(3), step = oneOf({1, 1, 2, 3, 5});
    stored[axis] = start + std::max<int64_t>((sizes[axis] - 1) * step + 1, 0);
    return call("slice", {input(role, dtype, stored), axis, start, stored[axis], step});
  }
  default: return input(role, dtype, sizes);
  }
}

Var Writer::broadcastable(DType dtype, Ints sizes) {
  if (oneIn(2))
    return like(dtype, sizes);
  sizes.erase(sizes.begin(), sizes.begin() + below(sizes.size() + 1));
  for (int64_t &size : sizes)
    size = oneIn(3) ? 1 : size;
  return like(dtype, sizes);
}

std::string Writer::spell(const Operand &operand) {
  for (const Var &x : operand.tensors)
    read.push_back(x.name);
  if (operand.type.empty() || !operand.name.empty())
    return operand.name + namesOf(operand.tensors);
  std::string name = newName("c");
  if (operand.type == "Tensor[]")
    line(name + " : Tensor[] = prim::ListConstruct(" + namesOf(operand.tensors) + ")");
  else
    line(name + " : " + operand.type + " = prim::Constant" +
         (operand.literal.empty() ? "" : "[value=" + operand.literal + "]") + "()");
  return name;
}

std::string Writer::spellCall(StringRef name, const std::vector<Operand> &operands) {
  std::vector<std::string> names;
  for (const Operand &operand : operands)
    names.push_back(spell(operand));
  return " = aten::" + name.str() + "(" + llvm::join(names, ", ") + ")";
}

/// Specializes a graph of this one call.
std::vector<Type> Writer::typesOf(StringRef name, const std::vector<Operand> &operands, int resultCount) const {
  Writer alone(0, maxElements);
  alone.version = version;
  alone.nextName = nextName;
  std::vector<Operand> known;
  for (const Operand &operand : operands) {
    known.push_back(operand.name.empty() ? operand : Operand(0));
    for (Var &x : known.back().tensors)
      x = alone.inputs.emplace_back(alone.newVar(x.dtype, x.sizes));
  }
  Vars results;
  for (int count = 0; count < resultCount; ++count)
    results.push_back(alone.newVar(usualType, {}));
  alone.line(namesOf(results) + alone.spellCall(name, known));
  std::unique_ptr<Graph> graph = throwIf(readGraph("call.ir", alone.text(results)));
  if (version != CurrentVersion)
    throwIf(upgrade(*graph));
  throwIf(specialize(*graph, {.useDeclaredTypes = true}));
  std::vector<Type> types;
  for (const Value *result : graph->body().results())
    types.push_back(result->type);
  return types;
}

Vars Writer::callForAll(StringRef name, const std::vector<Operand> &operands, int resultCount) {
  Vars results;
  for (const Type &type : typesOf(name, operands, resultCount)) {
    require(product(type.sizes()) <= 3 * maxElements);
    results.push_back(newVar(type.dtype(), Ints(type.sizes())));
  }
  line(declarationsOf(results) + spellCall(name, operands));
  return results;
}

std::string Writer::callForNumber(StringRef name, StringRef type, const std::vector<Operand> &operands) {
  std::string result = newName("n");
  line(result + " : " + type.str() + spellCall(name, operands));
  return result;
}

Var Writer::fork(function_ref<Var()> write) {
  Vars operands = visible;
  std::string outer = std::exchange(body, "");
  Var inner = write();
  for (const Var &x : inputs)
    if (llvm::none_of(operands, [&](const Var &known) { return known.name == x.name; }))
      operands.push_back(x);
  std::string future = newName("f"), name = "prim::fork_" + std::to_string(nextName);
  subgraphs += gradus::format("with {0} = graph({1}):\n{2}  return ({3})\n", name, declarationsOf(operands),
                              std::exchange(body, outer), inner.name);
  line(future + " : Future[Tensor] = " + name + "(" + namesOf(operands) + ")");
  Var result = newVar(inner.dtype, inner.sizes);
  line(result.declaration() + " = aten::wait(" + future + ")");
  return result;
}

std::string Writer::text(const Vars &results) const {
  return gradus::format("version {0}\ngraph({1}):\n{2}  return ({3})\n{4}", version, declarationsOf(inputs), body,
                        namesOf(results), subgraphs);
}

} // namespace gradus::test
