#include "ir/Type.h"

#include "ir/Tensor.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/raw_ostream.h"

#include <array>

namespace gradus {

struct Type::Storage {
  Kind kind;
  std::vector<Type> elements;
  std::vector<std::string> names;
  TensorInfo info;

  bool operator==(const Storage &) const = default;
};

Type::Type() : Type(Kind::Tensor) {}

Type::Type(Kind kind, std::vector<Type> elements, std::vector<std::string> names) {
  constexpr size_t SimpleKinds = static_cast<size_t>(Kind::Function) + 1;
  static const auto Simple = [] {
    std::array<Storage, SimpleKinds> all;
    for (size_t index = 0; index < SimpleKinds; ++index)
      all[index].kind = static_cast<Kind>(index);
    return all;
  }();
  // The simple types are most of a graph's, so they point at shared storage without counting references.
  if (static_cast<size_t>(kind) < SimpleKinds)
    storage = {std::shared_ptr<void>(), &Simple[static_cast<size_t>(kind)]};
  else
    storage = std::make_shared<const Storage>(Storage{kind, std::move(elements), std::move(names), {}});
}

Type::Type(TensorInfo info)
    : storage(std::make_shared<const Storage>(Storage{Kind::Tensor, {}, {}, std::move(info)})) {}

Type Type::tensor(DType dtype, ArrayRef<int64_t> sizes) {
  static const auto WithoutAxes = [] {
    std::array<Type, static_cast<size_t>(DType::BFloat16) + 1> all;
    for (DType each : allDTypes())
      all[static_cast<size_t>(each)] = Type(TensorInfo{.dtype = each, .sizes = Ints()});
    return all;
  }();
  if (sizes.empty())
    return WithoutAxes[static_cast<size_t>(dtype)];
  return Type(TensorInfo{.dtype = dtype, .sizes = Ints(sizes)});
}

Type Type::of(const Tensor &tensor) { return Type::tensor(tensor.dtype(), tensor.sizes()); }

Type Type::number(DType dtype) {
  return Type(isFloating(dtype) ? Kind::Float : isInteger(dtype) ? Kind::Int : Kind::Bool);
}

Type::Kind Type::kind() const { return storage->kind; }
ArrayRef<Type> Type::elements() const { return storage->elements; }
ArrayRef<std::string> Type::names() const { return storage->names; }
const TensorInfo &Type::info() const { return storage->info; }

bool Type::operator==(const Type &other) const { return storage == other.storage || *storage == *other.storage; }

bool Type::isSubtypeOf(const Type &wanted) const {
  if (wanted.is(Kind::Any))
    return true;
  if (is(Kind::Union) || is(Kind::Optional)) {
    bool noneFits = is(Kind::Union) || Type(Kind::None).isSubtypeOf(wanted);
    return noneFits && llvm::all_of(elements(), [&](const Type &choice) { return choice.isSubtypeOf(wanted); });
  }
  if (wanted.is(Kind::Union) || wanted.is(Kind::Optional))
    return (is(Kind::None) && wanted.is(Kind::Optional)) ||
           llvm::any_of(wanted.elements(), [&](const Type &choice) { return isSubtypeOf(choice); });
  if (wanted.is(Kind::Scalar))
    return is(Kind::Scalar) || is(Kind::Int) || is(Kind::Float) || is(Kind::Bool) || is(Kind::Complex);
  auto isTuple = [](const Type &type) { return type.is(Kind::Tuple) || type.is(Kind::NamedTuple); };
  if (kind() != wanted.kind() && !(isTuple(*this) && isTuple(wanted)))
    return false;
  return elements().size() == wanted.elements().size() &&
         llvm::all_of_zip(elements(), wanted.elements(), [](const Type &a, const Type &b) { return a.isSubtypeOf(b); });
}

static void printTensor(raw_ostream &out, const TensorInfo &info) {
  StringRef element = info.dtype ? nameOf(*info.dtype) : StringRef(info.rareElement);
  out << element << (element.empty() || info.sparse ? "Tensor" : "");
  if (!info.sizes && !info.strides && !info.requiresGrad && info.device.empty())
    return;
  llvm::ListSeparator comma;
  auto printSizes = [&](ArrayRef<int64_t> sizes, llvm::ListSeparator &separator) {
    for (int64_t size : sizes)
      size == Dynamic ? out << separator << '*' : out << separator << size;
  };
  out << '(';
  if (info.sizes)
    printSizes(*info.sizes, comma);
  if (info.strides) {
    llvm::ListSeparator inner;
    out << comma << "strides=[";
    printSizes(*info.strides, inner);
    out << ']';
  }
  if (info.requiresGrad)
    out << comma << "requires_grad=" << (*info.requiresGrad ? '1' : '0');
  if (!info.device.empty())
    out << comma << "device=" << info.device;
  out << ')';
}

raw_ostream &operator<<(raw_ostream &out, const Type &type) {
  using Kind = Type::Kind;
  auto enclose = [&](StringRef open, StringRef close) -> raw_ostream & {
    out << open;
    for (auto [index, element] : llvm::enumerate(type.elements())) {
      out << (index ? ", " : "");
      if (type.is(Kind::NamedTuple))
        out << type.names()[index] << " : ";
      out << element;
    }
    return out << close;
  };
  switch (type.kind()) {
  case Kind::Tensor: printTensor(out, type.info()); return out;
  case Kind::Int: return out << "int";
  case Kind::Float: return out << "float";
  case Kind::Bool: return out << "bool";
  case Kind::Complex: return out << "complex";
  case Kind::Str: return out << "str";
  case Kind::Scalar: return out << "Scalar";
  case Kind::None: return out << "NoneType";
  case Kind::Any: return out << "Any";
  case Kind::Device: return out << "Device";
  case Kind::Generator: return out << "Generator";
  case Kind::Function: return out << "Function";
  case Kind::List: return enclose("", "[]");
  case Kind::Optional: return enclose("", "?");
  case Kind::Tuple: return enclose("(", ")");
  case Kind::NamedTuple: return enclose("NamedTuple(", ")");
  case Kind::Dict: return enclose("Dict(", ")");
  case Kind::Union: return enclose("Union(", ")");
  case Kind::Future: return enclose("Future[", "]");
  case Kind::Enum: return out << "Enum<" << type.names()[0] << '>';
  case Kind::Class: return out << type.names()[0];
  }
  llvm_unreachable("every kind is listed");
}

} // namespace gradus
