#include "train/data/Dataset.h"

#include "passes/step/StepState.h"
#include "train/files/TensorFile.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/xxhash.h"

namespace gradus {

static constexpr size_t MaxListed = 20;
static constexpr int64_t HashedRows = 16;

/// The type of the model's floating tensors, with `Float` for a mixture.
static DType floatingTypeOf(const Bindings &model) {
  std::optional<DType> found;
  for (const auto &[name, type] : model.tensors)
    if (isFloating(type.dtype()))
      found = !found || found == type.dtype() ? type.dtype() : DType::Float;
  return found.value_or(DType::Float);
}

Expected<DType> feedTypeOf(const Value &input, DType held, const Bindings &model, StringRef origin) {
  if (!input.type.is(Type::Kind::Tensor))
    return held;
  DType wanted = input.type.info().dtype.value_or(isFloating(held) ? floatingTypeOf(model) : held);
  // Bytes where the graph was traced on floats are nearly always pixels that nobody has scaled.
  if (categoryOf(wanted) != categoryOf(held))
    return errorAt(input.location, "%{0} is declared {1}, but {2} holds {3}; convert it in the graph or beforehand",
                   input.name, wanted, origin, held);
  return isFloating(wanted) || holdsExactly(wanted, held) ? wanted : held;
}

Dataset::Dataset(ArrayRef<std::string> paths, const Graph &graph, const Bindings &model, std::string flag)
    : flag(std::move(flag)) {
  for (const std::string &path : paths)
    readShards(path);
  matchInputs(graph, model);
  adaptElementTypes(model);
  countRows();
}

void Dataset::readShards(StringRef pattern) {
  auto [name, files] = splitNamedPath(pattern);
  for (const std::string &path : expandGlob(files)) {
    TensorFile file = throwIf(readTensorFile(path, name, Misaligned::Keep));
    for (auto &[key, tensor] : file.tensors) {
      auto [column, isNew] = columns.try_emplace(key, tensor, path);
      if (!isNew)
        column->second.append(key, tensor, path);
    }
  }
}

void Dataset::matchInputs(const Graph &graph, const Bindings &model) {
  Bindings all = bind(model, 1);
  llvm::StringSet<> used;
  for (const Value *value : graph.body().inputs()) {
    std::optional<std::string> name = all.tensorFor(value->name);
    if (StringRef(value->name).starts_with(StatePrefix) || (name && model.tensors.contains(*name)))
      continue;
    if (name) {
      inputs.push_back({value, *name});
      used.insert(*name);
    } else if (value->type.is(Type::Kind::Tensor)) {
      if (!value->uses().empty())
        inputs.push_back({value, ""});
    } else {
      // The members of a list, tuple or dict go by `input.member`.
      std::string prefix = StringRef(value->name).split('.').first.str() + ".";
      for (const auto &[key, column] : columns)
        if (StringRef(key).starts_with(prefix) && !model.tensors.contains(key))
          used.insert(key);
    }
  }
  for (const Input &input : inputs)
    if (input.column.empty())
      refuse(input.value->location,
             gradus::format("no tensor in --params, --buffers or {0} is named '{1}'", flag, input.value->name));
  std::erase_if(columns, [&](const auto &entry) { return !used.contains(entry.first); });
}

void Dataset::adaptElementTypes(const Bindings &model) {
  for (const auto &[value, name] : inputs) {
    Column &column = columns.at(name);
    try {
      DType dtype = throwIf(feedTypeOf(*value, column.dtype(), model, gradus::format("'{0}' in {1}", name, flag)));
      column.convertTo(dtype);
    } catch (Diagnostic &failure) {
      addListing(failure);
      throw;
    }
  }
}

void Dataset::countRows() {
  StringRef first;
  for (const auto &[name, column] : columns) {
    if (!column.hasRows())
      continue;
    if (column.rows() == 0)
      refuse({}, gradus::format("'{0}' in {1} has no rows", name, flag));
    if (!first.empty() && column.rows() != rowCount)
      refuse({}, gradus::format("in {0}, '{1}' has {2} rows, but '{3}' has {4}", flag, first, rowCount, name,
                                column.rows()));
    first = name;
    rowCount = column.rows();
  }
}

std::optional<int64_t> Dataset::declaredBatchSize() const {
  if (llvm::none_of(columns, [](const auto &entry) { return entry.second.hasRows(); }))
    return 1;
  for (const auto &[value, name] : inputs) {
    if (!value->type.is(Type::Kind::Tensor) || !columns.at(name).hasRows())
      continue;
    const std::optional<Ints> &sizes = value->type.info().sizes;
    if (sizes && !sizes->empty() && sizes->front() > 0)
      return sizes->front();
  }
  return std::nullopt;
}

const Column *Dataset::column(StringRef name) const {
  auto found = columns.find(name);
  return found == columns.end() ? nullptr : &found->second;
}

void Dataset::expectShuffling() {
  for (Column &column : llvm::make_second_range(columns))
    column.expectShuffling();
}

Bindings Dataset::bind(Bindings model, int64_t rows) const {
  for (const auto &[name, column] : columns)
    if (model.tensors.try_emplace(name, column.typeOf(rows)).second && !column.hasRows())
      model.values.set(name, column.constant());
  return model;
}

void Dataset::explainMisfit(Diagnostic &failure) const {
  auto differs = [&](const Input &input) {
    if (!input.value->type.is(Type::Kind::Tensor) || !input.value->type.info().sizes)
      return false;
    ArrayRef<int64_t> declared = input.value->type.sizes();
    Type held = columns.at(input.column).typeOf(declared.empty() ? 1 : declared.front());
    return !std::ranges::equal(declared, held.sizes(), [](int64_t a, int64_t b) { return a == Dynamic || a == b; });
  };
  if (llvm::any_of(inputs, differs))
    addListing(failure);
}

static std::string listed(std::vector<std::string> items) {
  if (size_t count = items.size(); count > MaxListed) {
    items.resize(MaxListed);
    items.push_back(gradus::format("and {0} more", count - MaxListed));
  }
  return items.empty() ? " nothing" : "\n  " + llvm::join(items, "\n  ");
}

static Type withoutExamples(const Type &type) {
  return type.is(Type::Kind::Tensor) ? Type(TensorInfo{.dtype = type.info().dtype, .sizes = type.info().sizes}) : type;
}

void Dataset::addListing(Diagnostic &failure) const {
  std::vector<std::string> wanted, held;
  wanted.reserve(inputs.size());
  held.reserve(columns.size());
  for (const Input &input : inputs)
    wanted.push_back(gradus::format("{0} : {1}", input.value->name, withoutExamples(input.value->type)));
  for (const auto &[name, column] : columns)
    held.push_back(gradus::format("{0} : {1} in {2}", name, column.typeOf(column.rows()), column.origin()));
  failure.note({}, "the graph wants" + listed(wanted));
  failure.note({}, flag + " holds" + listed(held));
}

void Dataset::refuse(Location location, std::string text) const {
  Diagnostic failure(location, std::move(text));
  addListing(failure);
  throw Diagnostic(failure);
}

std::string Dataset::fingerprint() const {
  Ints sample;
  for (int64_t i = 0; i < HashedRows; ++i)
    sample.push_back((rowCount - 1) * i / (HashedRows - 1));
  std::vector<std::string> parts;
  for (const auto &[name, column] : columns) {
    Tensor rows = column.hasRows() ? Tensor(column.dtype(), column.typeOf(HashedRows).sizes()) : column.constant();
    if (column.hasRows())
      column.gather(sample, rows.data());
    uint64_t hash = llvm::xxh3_64bits(ArrayRef(rows.dataAs<uint8_t>(), rows.byteCount()));
    parts.push_back(gradus::format("{0}: {1} #{2:x-8}", name, column.typeOf(rowCount), static_cast<uint32_t>(hash)));
  }
  return llvm::join(parts, ", ");
}

} // namespace gradus
