#include "passes/kernels/Index.h"

#include "ir/Diagnostic.h"

#include "llvm/Support/CheckedArithmetic.h"

namespace gradus {

/// A remainder is written as a difference, so factors can reach the product of two strides.
static int64_t unlessOverflown(std::optional<int64_t> number) {
  constexpr int64_t Limit = int64_t{1} << 61;
  if (!number || *number > Limit || *number < -Limit)
    throw Diagnostic({}, "the tensor is too large to be read through these views: an index passes 2^61");
  return *number;
}

int64_t Index::factorOf(int atom) const {
  for (Term term : parts)
    if (term.atom == atom)
      return term.factor;
  return 0;
}

void Index::drop(int atom) {
  llvm::erase_if(parts, [&](Term term) { return term.atom == atom; });
}

Index Index::operator+(const Index &other) const {
  Index sum = *this;
  sum.constant = unlessOverflown(constant + other.constant);
  for (Term term : other.parts) {
    auto *place = llvm::partition_point(sum.parts, [&](Term own) { return own.atom < term.atom; });
    if (place == sum.parts.end() || place->atom != term.atom)
      sum.parts.insert(place, term);
    else if (place->factor == -term.factor)
      sum.parts.erase(place);
    else
      place->factor = unlessOverflown(place->factor + term.factor);
  }
  return sum;
}

Index Index::operator*(int64_t factor) const {
  Index scaled(unlessOverflown(llvm::checkedMul(constant, factor)));
  if (factor)
    for (Term term : parts)
      scaled.parts.push_back({term.atom, unlessOverflown(llvm::checkedMul(term.factor, factor))});
  return scaled;
}

} // namespace gradus
