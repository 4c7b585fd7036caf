#include "passes/kernels/Index.h"

namespace gradus {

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
  sum.constant += other.constant;
  for (Term term : other.parts) {
    auto *place = llvm::partition_point(sum.parts, [&](Term own) { return own.atom < term.atom; });
    if (place == sum.parts.end() || place->atom != term.atom)
      sum.parts.insert(place, term);
    else if (place->factor == -term.factor)
      sum.parts.erase(place);
    else
      place->factor += term.factor;
  }
  return sum;
}

Index Index::operator*(int64_t factor) const {
  Index scaled(constant * factor);
  if (factor)
    for (Term term : parts)
      scaled.parts.push_back({term.atom, term.factor * factor});
  return scaled;
}

} // namespace gradus
