#include "ir/Literal.h"

namespace gradus {

bool Literal::Sequence::operator==(const Sequence &) const = default;

Literal Literal::ofInts(ArrayRef<int64_t> values) {
  Sequence list;
  for (int64_t value : values)
    list.items.emplace_back(Scalar(value));
  return list;
}

const Tensor *Literal::tensor() const {
  const auto *shared = std::get_if<std::shared_ptr<const Tensor>>(&content);
  return shared ? shared->get() : nullptr;
}

bool Literal::operator==(const Literal &other) const {
  return tensor() && other.tensor() ? *tensor() == *other.tensor() : content == other.content;
}

} // namespace gradus
