#include "upgraders/Registry.h"

#include "ir/Operator.h"
#include "ir/Verifier.h"
#include "ir/text/GraphText.h"

namespace gradus {
namespace {

/// Bounds the search for each node's upgrader.
constexpr size_t MaxUpgradersPerOperator = 256;

int64_t lastVersionIn(StringRef name, Location where) {
  auto [stem, lastText] = name.rsplit('_');
  auto [base, firstText] = stem.rsplit('_');
  uint32_t first = 0, last = 0;
  if (base.empty() || firstText.getAsInteger(10, first) || lastText.getAsInteger(10, last) || first > last)
    failAt(where, "an upgrader's name ends in its first and last version, as in gelu_0_9");
  if (last >= CurrentVersion)
    failAt(where, "version {0} is current, so an upgrader's last version is {1} at most", CurrentVersion,
           CurrentVersion - 1);
  return last;
}

Schema parseSchema(Scanner &in) {
  if (!in.consumeWord("replaces"))
    in.failExpecting("'replaces' and the old schema");
  Location start = in.location();
  Expected<Schema> schema = Schema::parse(in.takeWhile([](char c) { return c != '\n' && c != '#'; }).rtrim());
  if (!schema)
    failAt(start, "{0}", StringRef(llvm::toString(schema.takeError())).drop_front(StringRef("error: ").size()));
  return std::move(*schema);
}

void checkBody(const Upgrader &upgrader, Location start) {
  const Block &body = upgrader.body->body();
  const Schema &schema = upgrader.schema;
  if (body.inputs().size() != schema.arguments.size())
    failAt(start, "the schema has {0} arguments, but the graph takes {1}", schema.arguments.size(),
           body.inputs().size());
  if (body.results().size() != schema.results.size())
    failAt(body.terminator().location, "the schema has {0} results, but the graph returns {1}", schema.results.size(),
           body.results().size());
  for (auto [input, argument] : llvm::zip(body.inputs(), schema.arguments))
    if (!argument.type.isSubtypeOf(input->type))
      failAt(input->location, "%{0} is {1}, but the schema's '{2}' is {3}", input->name, input->type, argument.name,
             argument.type);
  throwIf(verify(*upgrader.body));
}

Upgrader parseUpgrader(Scanner &in, const std::shared_ptr<const Source> &source) {
  if (!in.consumeWord("upgrader"))
    in.failExpecting("'upgrader' and a name such as gelu_0_9");
  Location nameStart = in.location();
  StringRef name = in.word();
  auto body = std::make_shared<Graph>();
  Upgrader upgrader{name.str(), lastVersionIn(name, nameStart), parseSchema(in), body};
  Location bodyStart = in.location();
  body->sources.push_back(source);
  parseGraph(in, *body);
  checkBody(upgrader, bodyStart);
  return upgrader;
}

void insertInOrder(std::vector<Upgrader> &upgraders, Upgrader added, Location where) {
  if (upgraders.size() == MaxUpgradersPerOperator)
    failAt(where, "an operator may have {0} upgraders at most", MaxUpgradersPerOperator);
  for (const Upgrader &other : upgraders)
    if (other.schema.overload == added.schema.overload && other.lastVersion == added.lastVersion)
      failAt(where, "{0} already upgrades this overload up to version {1}", other.name, other.lastVersion);
  auto later = llvm::find_if(upgraders, [&](const Upgrader &other) { return other.lastVersion > added.lastVersion; });
  upgraders.insert(later, std::move(added));
}

/// As `Schema::mismatch`, but a number is no tensor: `aten::div` of two `int` is an operator of its own.
std::optional<int> mismatch(const Schema &schema, ArrayRef<Type> types) {
  for (auto [argument, type] : llvm::zip(schema.arguments, types))
    if (argument.type.is(Type::Kind::Tensor) && !type.is(Type::Kind::Tensor))
      return std::nullopt;
  return schema.mismatch(types);
}

} // namespace

Error UpgraderRegistry::add(Source source) {
  return guarded([&] {
    auto shared = std::make_shared<const Source>(std::move(source));
    auto extended = byOperator;
    Scanner in(*shared);
    do {
      Location start = in.location();
      Upgrader upgrader = parseUpgrader(in, shared);
      std::vector<Upgrader> &siblings = extended[upgrader.schema.name];
      insertInOrder(siblings, std::move(upgrader), start);
    } while (!in.atEnd());
    byOperator = std::move(extended);
  });
}

ArrayRef<Upgrader> UpgraderRegistry::of(StringRef operatorName) const {
  auto found = byOperator.find(operatorName);
  return found == byOperator.end() ? ArrayRef<Upgrader>() : ArrayRef(found->second);
}

const Upgrader *UpgraderRegistry::choose(const Node &node, int64_t version) const {
  ArrayRef<Upgrader> upgraders = of(node.kind());
  if (upgraders.empty() || upgraders.back().lastVersion < version)
    return nullptr;
  auto types = llvm::to_vector(llvm::map_range(node.inputs(), [](const Value *input) { return input->type; }));

  // Each overload competes with the schema that it had at `version`; of equal fits the earlier wins.
  SmallVector<StringRef> seen;
  const Upgrader *best = nullptr;
  std::optional<int> lowest;
  auto consider = [&](const Schema &schema, const Upgrader *upgrader) {
    if (llvm::is_contained(seen, schema.overload))
      return;
    seen.push_back(schema.overload);
    if (std::optional<int> cost = mismatch(schema, types); cost && (!lowest || *cost < *lowest)) {
      best = upgrader;
      lowest = cost;
    }
  };
  for (const Upgrader &upgrader : upgraders)
    if (upgrader.lastVersion >= version)
      consider(upgrader.schema, &upgrader);
  for (const Operator *op : overloadsOf(node.kind()))
    consider(op->schema, nullptr);
  for (const Upgrader &upgrader : llvm::reverse(upgraders))
    consider(upgrader.schema, nullptr);
  return best;
}

} // namespace gradus
