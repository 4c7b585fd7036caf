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

/// Sorts by one byte of the keys after another, but not by those in which all agree. Gives whichever of the two arrays
/// then holds the entries.
const Entry *sortByBytes(Entry *entries, Entry *spare, int64_t count) {
  uint64_t differences = 0;
  for (int64_t position = 1; position < count; ++position)
    differences |= entries[position].key ^ entries[0].key;
  for (int shift = 0; shift < 64; shift += 8) {
    if ((differences >> shift & 0xFF) == 0)
      continue;
    auto byteOf = [shift](const Entry &entry) { return static_cast<uint64_t>(entry.key ^ INT64_MIN) >> shift & 0xFF; };
    int64_t starts[256] = {};
    for (int64_t position = 0; position < count; ++position)
      ++starts[byteOf(entries[position])];
    for (int64_t before = 0; int64_t &start : starts) {
      before += start;
      start = before - start;
    }
    for (int64_t position = 0; position < count; ++position)
      spare[starts[byteOf(entries[position])]++] = entries[position];
    exchangeValues(entries, spare);
  }
  return entries;
}

/// Keeps the order of equal keys.
const Entry *sortEntries(Entry *entries, Entry *spare, int64_t count) {
  constexpr int64_t MaxInserted = 64;
  if (count > MaxInserted)
    return sortByBytes(entries, spare, count);
  sortByInsertion(entries, count);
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
    const Entry *sorted = sortEntries(entries, entries + length, length);
    for (int64_t position = 0; position < length; ++position)
      order[position * orderStride] = sorted[position].position;
  }
}

} // namespace gradus::runtime
