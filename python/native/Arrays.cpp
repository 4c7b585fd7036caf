#include "Arrays.h"

#include <algorithm>
#include <array>
#include <nanobind/stl/string_view.h>

namespace gradus::python {
namespace {

using Code = nb::dlpack::dtype_code;
using api::DType;

struct ElementType {
  DType own;
  nb::dlpack::dtype shared;
};

constexpr ElementType element(DType own, Code code, uint8_t bits) {
  return {own, {static_cast<uint8_t>(code), bits, 1}};
}

constexpr std::array ElementTypes = {
    element(DType::Float32, Code::Float, 32), element(DType::Int64, Code::Int, 64),
    element(DType::Float64, Code::Float, 64), element(DType::Int32, Code::Int, 32),
    element(DType::Float16, Code::Float, 16), element(DType::BFloat16, Code::Bfloat, 16),
    element(DType::Int16, Code::Int, 16),     element(DType::Int8, Code::Int, 8),
    element(DType::UInt8, Code::UInt, 8),     element(DType::Bool, Code::Bool, 8)};

[[noreturn]] void refuse(std::string_view name, nb::handle given) {
  nb::str subject = name.empty() ? nb::str("a member of the batch") : nb::str("'{}'").format(name);
  nb::object found = nb::inst_name(given);
  for (const char *property : {"dtype", "device"})
    if (nb::hasattr(given, property))
      found = nb::str("{}, {} {}").format(found, property, given.attr(property));
  throw nb::type_error(
      nb::str("{} must be an array in main memory, of bool, uint8, a signed integer or a real floating "
              "type in this machine's byte order, but it is {}")
          .format(subject, found)
          .c_str());
}

} // namespace

void Borrowed::add(nb::handle name, nb::handle given) {
  auto text = nb::cast<std::string_view>(name);
  Array array;
  if (given.is_none() || !nb::try_cast(given, array))
    refuse(text, given);
  const auto *type = std::ranges::find(ElementTypes, array.dtype(), &ElementType::shared);
  if (type == ElementTypes.end())
    refuse(text, given);
  tensors.push_back({text, type->own, {array.shape_ptr(), array.ndim()}, array.data()});
  owners.emplace_back(nb::borrow(name), std::move(array));
}

void Borrowed::addAll(const nb::dict &arrays) {
  for (auto [name, array] : arrays)
    add(name, array);
}

nb::object toNumPy(api::Tensor tensor) {
  nb::dlpack::dtype type = tensor.dtype == DType::BFloat16
                               ? nb::dtype<uint16_t>()
                               : std::ranges::find(ElementTypes, tensor.dtype, &ElementType::own)->shared;
  std::vector<size_t> sizes(tensor.sizes.begin(), tensor.sizes.end());
  auto *kept = new api::Tensor(std::move(tensor));
  nb::capsule owner(kept, [](void *pointer) noexcept { delete static_cast<api::Tensor *>(pointer); });
  return nb::ndarray<nb::numpy>(kept->data.get(), sizes.size(), sizes.data(), owner, nullptr, type).cast();
}

} // namespace gradus::python
