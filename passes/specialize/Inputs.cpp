#include "passes/specialize/Inputs.h"

#include "ir/Primitives.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringExtras.h"

namespace gradus {

StringRef withoutSuffix(StringRef name) {
  auto [stem, suffix] = name.rsplit('.');
  return !suffix.empty() && llvm::all_of(suffix, llvm::isDigit) ? stem : name;
}

std::optional<std::string> Bindings::tensorFor(StringRef inputName) const {
  for (StringRef name : {inputName, withoutSuffix(inputName)}) {
    if (tensors.contains(name))
      return name.str();
    if (auto alias = aliases.find(name); alias != aliases.end() && tensors.contains(alias->second))
      return alias->second;
  }
  return std::nullopt;
}

namespace partial {
namespace {

using Kind = Type::Kind;

const Type &withoutOptional(const Type &type) { return type.is(Kind::Optional) ? type.elements()[0] : type; }

bool holdsTensors(const Type &type) { return type.is(Kind::Tensor) || llvm::any_of(type.elements(), holdsTensors); }

/// The tensor of exactly this name, or of which this is another name.
std::optional<std::string> exactly(const Bindings &bindings, StringRef name) {
  return bindings.tensors.contains(name) || bindings.aliases.contains(name) ? bindings.tensorFor(name) : std::nullopt;
}

std::string listOf(std::vector<std::string> names) {
  constexpr size_t MaxListed = 40;
  llvm::sort(names);
  names.erase(llvm::unique(names), names.end());
  if (size_t count = names.size(); count > MaxListed) {
    names.resize(MaxListed);
    names.push_back(gradus::format("and {0} more", count - MaxListed));
  }
  return names.empty() ? "none" : llvm::join(names, ", ");
}

std::optional<Scalar> parseNumber(StringRef text, const Type &type) {
  if (type.is(Kind::Bool)) {
    bool isTrue = text.equals_insensitive("true") || text == "1";
    return isTrue || text.equals_insensitive("false") || text == "0" ? std::optional<Scalar>(isTrue) : std::nullopt;
  }
  if (int64_t whole = 0; !type.is(Kind::Float) && !text.getAsInteger(10, whole))
    return whole;
  if (double real = 0; !type.is(Kind::Int) && !text.empty() && llvm::to_float(text, real))
    return real;
  return std::nullopt;
}

} // namespace

Inputs::Inputs(const Graph &graph, const Bindings &bindings, Builder &builder, Heap &heap, Tensors &tensors)
    : bindings(bindings), builder(builder), heap(heap), tensors(tensors), body(*builder.cursor.block) {
  llvm::DenseMap<const Value *, std::string> modules;
  for (const Value *input : graph.body().inputs()) {
    if (input->type.is(Kind::Class))
      modules[input] = "";
    else if (input->type.is(Kind::Tensor))
      wantedTensors.push_back(bindings.tensorFor(input->name).value_or(withoutSuffix(input->name).str()));
  }
  survey(graph.body(), modules);
}

void Inputs::survey(const Block &block, llvm::DenseMap<const Value *, std::string> &modules) {
  block.walk([&](const Node &node) {
    if (node.subgraph) {
      for (auto [outer, inner] : llvm::zip(node.inputs(), node.subgraph->body().inputs()))
        if (modules.contains(outer))
          modules.insert({inner, modules.lookup(outer)});
      survey(node.subgraph->body(), modules);
    }
    const Literal *key = node.kind() == "prim::GetAttr" ? node.attribute("name") : nullptr;
    if (!key || !key->string() || node.inputs().size() != 1 || node.outputs().size() != 1 ||
        !modules.contains(node.input(0)))
      return;
    std::string name = modules.lookup(node.input(0)) + *key->string();
    const Type &type = node.output()->type;
    heap.spend(name.size() / 256);
    if (type.is(Kind::Class))
      modules[node.output()] = name + ".";
    else if (type.is(Kind::Tensor))
      wantedTensors.push_back(name);
    else if (!holdsTensors(type))
      settingFor(name);
  });
}

const std::string *Inputs::settingFor(StringRef name) {
  SmallVector<std::string> candidates = {name.str()};
  // As with `module.train()`, a module's mode reaches the modules inside it.
  if (StringRef module = name; module.consume_back(".training")) {
    for (; module.contains('.'); module = module.rsplit('.').first)
      candidates.push_back(module.rsplit('.').first.str() + ".training");
    candidates.emplace_back("training");
  }
  const std::string *found = nullptr;
  for (const std::string &candidate : llvm::reverse(candidates)) {
    wantedSettings.insert(candidate);
    if (auto setting = bindings.settings.find(candidate); setting != bindings.settings.end())
      found = &setting->second;
  }
  return found;
}

Item Inputs::parseSetting(StringRef name, StringRef text, const Type &declared) {
  text = text.trim();
  if (declared.is(Kind::Optional) && text == "None")
    return {};
  const Type &type = withoutOptional(declared);
  if (type.is(Kind::Str) || type.is(Kind::Device))
    return Item::string(text.str());
  if (type.isSubtypeOf(Type(Kind::Scalar)))
    if (std::optional<Scalar> number = parseNumber(text, type))
      return Item::of(*number);
  SmallVector<StringRef> pieces;
  text.trim("[]()").split(pieces, ',', -1, false);
  if (!type.is(Kind::List) && !(type.is(Kind::Tuple) && pieces.size() == type.elements().size()))
    fail(builder, "--set={0}={1}: expected a value of type {2}", name, text, declared);
  Items items;
  for (StringRef piece : pieces)
    items.push_back(parseSetting(name, piece, type.elements()[type.is(Kind::List) ? 0 : items.size()]));
  return type.is(Kind::List) ? Item{.kind = Item::Kind::List, .cell = &heap.allocate(Item::tuple(items), 0)}
                             : Item::tuple(items);
}

void Inputs::failOnMissingTensor(StringRef name) const {
  std::vector<std::string> missing = {name.str()}, atHand;
  for (const std::string &wanted : wantedTensors)
    if (!exactly(bindings, wanted) && wanted != RandomKeyName)
      missing.push_back(wanted);
  for (StringRef given : bindings.tensors.keys())
    if (given != RandomKeyName)
      atHand.push_back(given.str());
  Diagnostic diagnostic(builder.cursor.location, gradus::format("there is no tensor named '{0}'", name));
  diagnostic.note({}, "the graph wants, and does not find: " + listOf(missing));
  diagnostic.note({}, "the tensors at hand: " + listOf(atHand));
  throw Diagnostic(diagnostic);
}

Item Inputs::tensorNamed(const std::string &name, const Type &type) {
  auto [position, isNew] = positions.try_emplace(name, inputs.size());
  if (isNew) {
    if (!checkedProduct(Layout::dense(type).sizes) || type.rank() > MaxRank)
      fail(builder, "'{0}' is {1}, and the limits are {2} dimensions and 2^48 elements", name, type, MaxRank);
    Value *value = body.addInput(type.plain(), name);
    value->location = builder.cursor.location;
    inputs.push_back({value, &tensors.create(builder[value], Layout::dense(type), 0)});
  }
  return Item::of(*inputs[position->second].tensor);
}

Val Inputs::randomKey() {
  Val key = tensors.read(Tensors::of(tensorNamed(RandomKeyName.str(), Type::tensor(DType::Long, {}))));
  if (key.dtype() != DType::Long || key.rank() != 0)
    fail(builder, "the input {0} must be a 0-d Long", key);
  return key;
}

Item Inputs::recurrentWeights(StringRef module) {
  Items weights;
  for (int layer = 0; exactly(bindings, gradus::format("{0}weight_ih_l{1}", module, layer)); ++layer)
    for (StringRef direction : {"", "_reverse"})
      for (StringRef stem : {"weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr"})
        if (auto name = exactly(bindings, gradus::format("{0}{1}_l{2}{3}", module, stem, layer, direction)))
          weights.push_back(tensorNamed(*name, bindings.tensors.at(*name)));
  if (weights.empty())
    failOnMissingTensor(module.str() + "weight_ih_l0");
  return {.kind = Item::Kind::List, .cell = &heap.allocate(Item::tuple(weights), 0)};
}

Item Inputs::sequenceNamed(const std::string &name, const Type &type, bool isAttribute) {
  if (StringRef module = name; isAttribute && module.consume_back("_flat_weights"))
    return recurrentWeights(module);
  Items items;
  auto next = [&] { return gradus::format("{0}.{1}", name, items.size()); };
  if (!type.is(Kind::List)) {
    for (const Type &element : type.elements())
      items.push_back(lookUp(next(), element, true));
    return Item::tuple(items);
  }
  do
    items.push_back(lookUp(next(), type.elements()[0], true));
  while (exactly(bindings, next()));
  return {.kind = Item::Kind::List, .cell = &heap.allocate(Item::tuple(items), 0)};
}

Item Inputs::lookUp(const std::string &name, const Type &declared, bool isAttribute) {
  const Type &type = withoutOptional(declared);
  std::string stem = isAttribute ? name : withoutSuffix(name).str();
  std::optional<std::string> found = isAttribute ? exactly(bindings, name) : bindings.tensorFor(name);
  if (type.is(Kind::None))
    return {};
  if (type.is(Kind::Class))
    return {.kind = Item::Kind::Module, .text = isAttribute ? name + "." : ""};
  if (type.is(Kind::Tensor)) {
    if (found)
      return tensorNamed(*found, bindings.tensors.at(*found));
    if (type.isRanked() && (bindings.useDeclaredTypes || name == RandomKeyName))
      return tensorNamed(name, type);
    if (declared.is(Kind::Optional))
      return {};
    if (bindings.useDeclaredTypes && bindings.tensors.empty())
      fail(builder, "the type of '{0}' does not give its element type and sizes; give the tensor with --inputs", stem);
    failOnMissingTensor(stem);
  }
  if (holdsTensors(type) && (type.is(Kind::List) || type.is(Kind::Tuple) || type.is(Kind::NamedTuple))) {
    bool isAbsent = declared.is(Kind::Optional) && !exactly(bindings, stem + ".0");
    return isAbsent ? Item() : sequenceNamed(stem, type, isAttribute);
  }

  for (const std::string &candidate : {name, stem})
    if (const std::string *text = settingFor(candidate))
      return parseSetting(candidate, *text, declared);
  if (found && type.isSubtypeOf(Type(Kind::Scalar))) {
    Tensor tensor = bindings.values.read(*found);
    if (!tensor || tensor.numel() != 1 || (isFloating(tensor.dtype()) && (type.is(Kind::Int) || type.is(Kind::Bool))))
      fail(builder, "'{0}' is one {1}, so it cannot take a tensor that is {2}", stem, type,
           bindings.tensors.at(*found));
    return Item::of(tensor.get(0).to(numberType(type).value_or(tensor.dtype())));
  }
  if (isAttribute && type.is(Kind::Bool) && (name == "training" || StringRef(name).ends_with(".training")))
    return Item::of(Scalar(bindings.training));
  if (!isAttribute && declared.is(Kind::Optional))
    return {};
  return Item::unknown(gradus::format("'{0}' ({1}) has no value; give it one with --set={0}=VALUE", stem, declared));
}

Item Inputs::bind(const Value &input) {
  builder.cursor.location = input.location;
  if (input.uses().empty() && input.type.is(Kind::Tensor) && !bindings.tensorFor(input.name) &&
      !(bindings.useDeclaredTypes && input.type.isRanked()))
    return {};
  return lookUp(input.name, input.type, false);
}

Item Inputs::attribute(const std::string &name, const Type &type) {
  heap.spend(name.size() / 256);
  if (!attributes.contains(name))
    attributes[name] = &heap.allocate(lookUp(name, type, true), 0);
  return attributes[name]->contents;
}

void Inputs::setAttribute(const std::string &name, const Item &value) {
  if (!attributes.contains(name)) {
    bool isTensor = value.is(Item::Kind::Tensor) || value.is(Item::Kind::None);
    Type type = isTensor ? Type(Kind::Optional, {Type()}) : Type(Kind::Any);
    if (value.isNumber())
      type = Type::number(value.is(Item::Kind::Value) ? value.value.dtype() : value.scalar.dtype());
    attribute(name, type);
  }
  heap.edit(*attributes[name]) = value;
  if (exactly(bindings, name) && !llvm::is_contained(assignedAttributes, name))
    assignedAttributes.push_back(name);
}

void Inputs::addWrite(const Item &target, Val value) {
  Value *input = target.is(Item::Kind::Tensor) ? tensors.read(Tensors::of(target)).value() : nullptr;
  if (!input || input->node() || input->block() != &body || builder.cursor.block != &body)
    fail(builder, "the target must be an input of the graph, and the node must be in the graph's own block");
  writes.push_back({input, value, builder.cursor});
}

void Inputs::emitWrites() {
  llvm::DenseMap<const Value *, Val> assigned;
  for (const std::string &name : assignedAttributes) {
    const Item &item = heap.load(*attributes[name]);
    auto position = positions.find(*exactly(bindings, name));
    if (item.is(Item::Kind::Tensor) && position != positions.end())
      assigned[inputs[position->second].value] = tensors.read(Tensors::of(item));
  }
  for (const Input &input : inputs) {
    builder.cursor = {.block = &body, .location = input.value->location};
    Val value = assigned.lookup(input.value);
    value = value ? value : tensors.read(*input.tensor);
    if (value.value() != input.value)
      writes.push_back({input.value, convert(value, input.value->type.dtype()), builder.cursor});
  }
  llvm::DenseSet<const Value *> written;
  for (const Write &write : writes) {
    builder.cursor = write.cursor;
    if (!written.insert(write.target).second)
      fail(builder, "the input {0} is written twice", builder[write.target]);
    builder.apply(operatorOf(Primitive::Write), {builder[write.target], write.value});
  }
}

void Inputs::checkEverySettingIsRead() const {
  std::vector<std::string> unread;
  for (StringRef name : bindings.settings.keys())
    if (!wantedSettings.contains(name))
      unread.push_back(name.str());
  if (unread.empty())
    return;
  Diagnostic diagnostic({}, gradus::format("--set names {0}, which the graph does not read", listOf(unread)));
  diagnostic.note({}, "what can be set: " + listOf({wantedSettings.keys().begin(), wantedSettings.keys().end()}));
  throw Diagnostic(diagnostic);
}

} // namespace partial
} // namespace gradus
