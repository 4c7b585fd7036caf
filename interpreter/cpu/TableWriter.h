#pragma once

#include "interpreter/runtime/Support.h"
#include "ir/Support.h"

#include "llvm/Support/MathExtras.h"

namespace gradus {

/// Collects the arrays that the runtime reads.
class TableWriter {
public:
  /// `alignment` counts from the start of the tables.
  template <class Range> auto add(const Range &items, size_t alignment = alignof(int64_t)) {
    using Item = std::remove_cvref_t<decltype(*std::data(items))>;
    static_assert(std::has_unique_object_representations_v<Item>, "padding would differ from run to run");
    written.resize(llvm::alignTo(written.size(), alignment));
    runtime::List<Item> list{std::ssize(written), std::ssize(items)};
    const auto *first = reinterpret_cast<const std::byte *>(std::data(items));
    written.insert(written.end(), first, first + list.size * sizeof(Item));
    return list;
  }

  ArrayRef<std::byte> bytes() const { return written; }
  std::vector<std::byte> take() && { return std::move(written); }
  /// Valid until the next `add`.
  runtime::Tables tables() const { return {written.data()}; }

private:
  std::vector<std::byte> written;
};

} // namespace gradus
