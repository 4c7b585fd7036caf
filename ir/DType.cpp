#include "ir/DType.h"

#include "llvm/Support/raw_ostream.h"

namespace gradus {
namespace {

struct Description {
  DType dtype;
  StringRef name;
  int bytes;
  int significantBits;
};

constexpr Description Descriptions[] = {
    {DType::Float, "Float", 4, 24}, {DType::Long, "Long", 8, 63},     {DType::Bool, "Bool", 1, 1},
    {DType::Int, "Int", 4, 31},     {DType::Double, "Double", 8, 53}, {DType::BFloat16, "BFloat16", 2, 8},
    {DType::Half, "Half", 2, 11},   {DType::Short, "Short", 2, 15},   {DType::Char, "Char", 1, 7},
    {DType::Byte, "Byte", 1, 8},
};

const Description &describe(DType dtype) {
  return *llvm::find_if(Descriptions, [&](const Description &row) { return row.dtype == dtype; });
}

} // namespace

ArrayRef<DType> allDTypes() {
  static const auto All = llvm::to_vector(llvm::map_range(Descriptions, [](const auto &row) { return row.dtype; }));
  return All;
}

StringRef nameOf(DType dtype) { return describe(dtype).name; }

int64_t byteSize(DType dtype) { return describe(dtype).bytes; }

std::optional<DType> dtypeNamed(StringRef name) {
  for (const Description &row : Descriptions)
    if (row.name == name)
      return row.dtype;
  return std::nullopt;
}

std::optional<DType> dtypeOfCode(int64_t code) {
  for (const Description &row : Descriptions)
    if (static_cast<int64_t>(row.dtype) == code)
      return row.dtype;
  return std::nullopt;
}

DType promoteTypes(DType a, DType b) {
  if (categoryOf(a) != categoryOf(b))
    return categoryOf(a) > categoryOf(b) ? a : b;
  if (a == b || byteSize(a) != byteSize(b))
    return byteSize(a) >= byteSize(b) ? a : b;
  return isFloating(a) ? DType::Float : DType::Short;
}

bool holdsExactly(DType wide, DType narrow) {
  if (categoryOf(wide) == categoryOf(narrow))
    return promoteTypes(wide, narrow) == wide;
  return categoryOf(wide) > categoryOf(narrow) && describe(wide).significantBits >= describe(narrow).significantBits;
}

raw_ostream &operator<<(raw_ostream &out, DType dtype) { return out << nameOf(dtype); }

} // namespace gradus
