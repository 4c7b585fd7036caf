#include "bundle/StateWriter.h"

#include "bundle/Text.h"
#include "interpreter/cpu/CpuState.h"
#include "interpreter/cpu/Transfer.h"
#include "passes/step/StepEditor.h"

#include <cstring>

namespace gradus {

using runtime::NamedTensor;

runtime::List<std::byte> writeElements(TableWriter &tables, const Tensor &tensor) {
  if (tables.bytes().size() + tensor.byteCount() > MaxTableBytes)
    throwIf(error("the bundle's tensors pass the limit of {0} bytes; --embed=false leaves the model's out, for the "
                  "program to load",
                  MaxTableBytes));
  return tables.add(ArrayRef(tensor.data(), tensor.byteCount()), CacheLine);
}

StateWriter::StateWriter(const RunState &state, TableWriter &tables) : state(state), tables(tables) {
  llvm::append_range(names, llvm::make_first_range(state.tensorTypes()));
  std::ranges::stable_partition(names, std::not_fn(isStepState));
  for (auto [number, name] : llvm::enumerate(names)) {
    numbers[name] = number;
    layouts[name] = std::nullopt;
  }
}

int64_t StateWriter::offsetOf(StringRef name) {
  auto [entry, isNew] = offsets.try_emplace(name, bytes);
  if (isNew) {
    const Type &type = state.tensorTypes().at(name.str());
    std::optional<Layout> &layout = layouts[name];
    if (!layout)
      layout = {rowMajorStrides(type.sizes())};
    bytes += placedBytes(type.dtype(), type.sizes(), *layout);
  }
  return entry->second;
}

void StateWriter::writeValues(const Tensor &values, NamedTensor &described) {
  int64_t size = described.elementBytes;
  if (isAllZeroBits(values) && described.master < 0) {
    described.start = NamedTensor::Zeros;
  } else if (values.numel() && !std::memcmp(values.data(), values.data() + size, values.byteCount() - size)) {
    described.start = NamedTensor::Repeated;
    described.values = tables.add(ArrayRef(values.data(), size));
  } else {
    described.start = NamedTensor::Stored;
    described.values = writeElements(tables, values);
  }
}

NamedTensor StateWriter::describe(const std::string &name, const Origins &origins) {
  const Type &type = state.tensorTypes().at(name);
  int64_t offset = offsetOf(name);
  auto loops = [&](Transfer::Direction direction) {
    return tables.add(Transfer(type.sizes(), *layouts[name], direction).loops());
  };
  NamedTensor described{.name = writeText(tables, name),
                        .spelledType = writeText(tables, safetensorsName(type.dtype())),
                        .sizes = tables.add(type.sizes()),
                        .toLayout = loops(Transfer::Direction::ToLayout),
                        .fromLayout = loops(Transfer::Direction::FromLayout),
                        .elements = product(type.sizes()),
                        .offset = offset,
                        .element = static_cast<runtime::Element>(type.dtype()),
                        .elementBytes = static_cast<int32_t>(byteSize(type.dtype())),
                        .master = origins.masters.contains(name) ? numbers.at(origins.masters.at(name)) : -1,
                        .isStepState = isStepState(name),
                        .mustStayFinite = isFloating(type.dtype()) && state.mustStayFinite(name)};
  if (origins.computed.contains(name)) {
    described.start = NamedTensor::Computed;
    described.result = origins.computed.at(name);
  } else if (origins.absent.contains(name)) {
    described.start = NamedTensor::Absent;
  } else {
    writeValues(state.find(name), described);
  }
  return described;
}

runtime::FileForm StateWriter::writeFileForm(bool holdsStepState) {
  std::vector<TensorHeader> headers;
  for (const auto &[name, type] : state.tensorTypes())
    if (holdsStepState || !isStepState(name))
      headers.push_back({name, type.dtype(), Ints(type.sizes())});
  runtime::List<char> opening = tables.add(safetensorsOpening(headers, state.fileMetadata()));
  SmallVector<int32_t> order;
  for (const TensorHeader &header : headers)
    order.push_back(numbers.at(header.name));
  return {opening, tables.add(order)};
}

int64_t StateWriter::counterAt(StringRef name) {
  auto found = state.tensorTypes().find(name.str());
  return found != state.tensorTypes().end() && found->second == Type::tensor(DType::Long, {}) ? offsetOf(name) : -1;
}

void StateWriter::write(const Origins &origins, const llvm::StringMap<std::string> &aliases, runtime::Image &image) {
  std::vector<NamedTensor> described;
  described.reserve(names.size());
  for (const std::string &name : names)
    described.push_back(describe(name, origins));
  image.tensors = tables.add(described);

  std::map<StringRef, runtime::Name> sorted;
  for (auto [number, name] : llvm::enumerate(names))
    sorted[name] = {described[number].name, static_cast<int64_t>(number)};
  for (StringRef alias : std::set<StringRef>(aliases.keys().begin(), aliases.keys().end()))
    if (auto found = numbers.find(aliases.at(alias)); found != numbers.end())
      sorted.insert({alias, {writeText(tables, alias), found->second}});
  image.names = tables.add(llvm::to_vector(llvm::make_second_range(sorted)));

  image.modelFile = writeFileForm(false);
  image.stateFile = writeFileForm(true);
  image.stepCounter = counterAt(StepCounterName);
  image.microBatchCounter = image.microBatches > 1 ? counterAt(MicroBatchName) : -1;
  image.stateBytes = bytes;
}

} // namespace gradus
