#include "bundle/runtime/State.h"

#include "ir/Float16.h"

namespace gradus::runtime {

bool Message::set(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(characters, sizeof(characters), format, arguments);
  va_end(arguments);
  return false;
}

double numberAt(Element element, const std::byte *elements, int64_t position) {
  auto as = [&]<class T>(T value) {
    __builtin_memcpy(&value, elements + position * sizeof(T), sizeof(T));
    return value;
  };
  switch (element) {
  case Element::Bool:
  case Element::Byte: return as(uint8_t{});
  case Element::Char: return as(int8_t{});
  case Element::Short: return as(int16_t{});
  case Element::Int: return as(int32_t{});
  case Element::Long: return as(int64_t{});
  case Element::Half: return halfToFloat(as(uint16_t{}));
  case Element::BFloat16: return bfloat16ToFloat(as(uint16_t{}));
  case Element::Float: return as(float{});
  case Element::Double: break;
  }
  return as(double{});
}

bool State::start() {
  if (!pages.allocate(image.stateBytes) || !hasValue.allocate(tensors.size))
    return false;
  for (const NamedTensor &tensor : tensors) {
    if (tensor.start == NamedTensor::Zeros)
      markSet(tensor);
    if (tensor.start == NamedTensor::Repeated && !writeRepeated(tensor))
      return false;
    if (tensor.start == NamedTensor::Stored && !write(tensor, tables[tensor.values].data))
      return false;
  }
  return true;
}

void State::markSet(const NamedTensor &tensor) {
  bool &isSet = hasValue[&tensor - tensors.data];
  valueCount += !isSet;
  isSet = true;
}

bool State::writeRepeated(const NamedTensor &tensor) {
  Array<std::byte> elements;
  if (!elements.allocate(tensor.bytes()))
    return false;
  for (int64_t offset = 0; offset < tensor.bytes(); offset += tensor.elementBytes)
    __builtin_memcpy(&elements[offset], tables[tensor.values].data, tensor.elementBytes);
  return write(tensor, elements.data());
}

const NamedTensor *State::find(Span<char> name) const {
  Span<Name> names = tables[image.names];
  for (int64_t low = 0, high = names.size; low < high;) {
    int64_t middle = (low + high) / 2;
    Span<char> other = tables[names[middle].text];
    int64_t order = memcmp(name.data, other.data, min(name.size, other.size));
    order = order ? order : name.size - other.size;
    if (order == 0)
      return &tensors[names[middle].tensor];
    (order < 0 ? high : low) = middle + (order > 0);
  }
  return nullptr;
}

bool State::requireValue(const NamedTensor &tensor) {
  return hasValue[&tensor - tensors.data] ||
         error.set("error: '%s' has no value yet: the bundle was made with --embed=false, so load or write it first",
                   nameOf(tensor));
}

bool State::requireAllValues() {
  if (valueCount < tensors.size)
    for (const NamedTensor &tensor : tensors)
      if (!requireValue(tensor))
        return false;
  return true;
}

void State::read(const NamedTensor &tensor, std::byte *elements) const {
  transfer(tables[tensor.fromLayout], tensor.elementBytes, memory() + tensor.offset, elements);
}

void State::write(const NamedTensor &tensor, const std::byte *elements, std::byte *spare) {
  transfer(tables[tensor.toLayout], tensor.elementBytes, elements, memory() + tensor.offset);
  markSet(tensor);
  if (tensor.master < 0)
    return;
  for (int64_t position = 0; position < tensor.elements; ++position)
    reinterpret_cast<float *>(spare)[position] = numberAt(tensor.element, elements, position);
  write(tensors[tensor.master], spare, nullptr);
}

bool State::write(const NamedTensor &tensor, const std::byte *elements) {
  Array<std::byte> spare;
  if (!spare.allocate(spareBytes(tensor)))
    return error.set("error: out of memory");
  write(tensor, elements, spare.data());
  return true;
}

} // namespace gradus::runtime
