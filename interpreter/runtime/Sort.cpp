#include "interpreter/runtime/Sort.h"

namespace gradus::runtime {
namespace {

struct Entry {
  int64_t key;
  int64_t position;
};

/// An integer that orders as the double with these bits does, with NaN greatest and both zeros equal.
int64_t orderedBits(int64_t bits) {
  auto value = __builtin_bit_cast(double, bits);
  int64_t magnitude = bits & INT64_MAX;
  return __builtin_isnan(value) ? INT64_MAX : value < 0 ? -magnitude : magnitude;
}

void sortByInsertion(Entry *entries, int64_t count) {
  for (int64_t next = 1; next < count; ++next) {
    Entry entry = entries[next];
    int64_t place = next;
    for (; place > 0 && entry.key < entries[place - 1].key; --place)
      entries[place] = entries[place - 1];
    entries[place] = entry;
  }
}

void merge(const Entry *left, const Entry *middle, const Entry *end, Entry *to) {
  const Entry *right = middle;
  while (left != middle && right != end) {
    bool takesRight = right->key < left->key;
    *to++ = *(takesRight ? right : left);
    right += takesRight;
    left += !takesRight;
  }
  __builtin_memcpy(to, left != middle ? left : right, (middle - left + (end - right)) * sizeof(Entry));
}

/// Gives whichever of the two arrays holds the sorted entries.
const Entry *mergeSort(Entry *entries, Entry *spare, int64_t count) {
  constexpr int64_t FirstRun = 8;
  for (int64_t first = 0; first < count; first += FirstRun)
    sortByInsertion(entries + first, min(FirstRun, count - first));
  for (int64_t run = FirstRun; run < count; run *= 2) {
    for (int64_t first = 0; first < count; first += 2 * run)
      merge(entries + first, entries + min(first + run, count), entries + min(first + 2 * run, count), spare + first);
    exchangeValues(entries, spare);
  }
  return entries;
}

} // namespace

int64_t sortScratchBytes(int64_t length) { return 2 * length * sizeof(Entry); }

void runSort(Tables tables, const Sort &sort, std::byte *const *slots, int64_t rowBegin, int64_t rowEnd,
             std::byte *scratch) {
  auto *entries = reinterpret_cast<Entry *>(scratch);
  auto [length, keyStride, orderStride] = sort.axis;
  for (int64_t row = rowBegin; row < rowEnd; ++row) {
    const auto *keys = reinterpret_cast<const int64_t *>(slots[sort.keySlot]);
    auto *order = reinterpret_cast<int64_t *>(slots[sort.orderSlot]);
    int64_t rest = row;
    for (const Loop &loop : tables[sort.rows]) {
      keys += rest % loop.trips * loop.fromStride;
      order += rest % loop.trips * loop.toStride;
      rest /= loop.trips;
    }
    for (int64_t position = 0; position < length; ++position) {
      int64_t key = sort.isFloating ? orderedBits(keys[position * keyStride]) : keys[position * keyStride];
      entries[position] = {sort.isDescending ? ~key : key, position};
    }
    const Entry *sorted = mergeSort(entries, entries + length, length);
    for (int64_t position = 0; position < length; ++position)
      order[position * orderStride] = sorted[position].position;
  }
}

} // namespace gradus::runtime
