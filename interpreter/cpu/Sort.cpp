#include "interpreter/cpu/Sort.h"

#include <bit>
#include <cmath>

namespace gradus {

/// A key and its position, which breaks ties and so makes the order stable.
using Entry = std::pair<int64_t, int64_t>;

/// An integer that orders as the number does, with NaN greatest and both zeros equal.
static int64_t orderedBits(double value) {
  auto bits = std::bit_cast<int64_t>(std::fabs(value));
  return std::isnan(value) ? INT64_MAX : value < 0 ? -bits : bits;
}

int64_t sortScratchBytes(const Stage &stage) { return stage.extent(stage.inner) * sizeof(Entry); }

void runSort(const Stage &stage, std::byte *const *slots, int64_t rowBegin, int64_t rowEnd, std::byte *scratch) {
  const Store &store = stage.stores[0];
  const Expr &load = stage.exprs[store.value];
  int axis = stage.inner[0];
  llvm::MutableArrayRef<Entry> entries(reinterpret_cast<Entry *>(scratch), stage.extent(axis));
  for (int64_t row = rowBegin; row < rowEnd; ++row) {
    const auto *keys = reinterpret_cast<const int64_t *>(slots[load.source]);
    auto *order = reinterpret_cast<int64_t *>(slots[store.slot]);
    int64_t rest = row;
    for (int variable : llvm::reverse(stage.rows)) {
      keys += rest % stage.extent(variable) * load.index.factorOf(variable);
      order += rest % stage.extent(variable) * store.index.factorOf(variable);
      rest /= stage.extent(variable);
    }
    for (int64_t position = 0, stride = load.index.factorOf(axis); position < entries.size(); ++position) {
      int64_t key = keys[position * stride];
      key = load.dtype == DType::Double ? orderedBits(std::bit_cast<double>(key)) : key;
      entries[position] = {stage.descending ? ~key : key, position};
    }
    std::sort(entries.begin(), entries.end());
    for (int64_t position = 0, stride = store.index.factorOf(axis); position < entries.size(); ++position)
      order[position * stride] = entries[position].second;
  }
}

} // namespace gradus
