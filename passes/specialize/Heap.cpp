#include "passes/specialize/Heap.h"

#include "llvm/ADT/SetVector.h"

namespace gradus::partial {

Cell &Heap::allocate(Item contents, Region region) {
  return cells.emplace_back(Cell{.contents = std::move(contents), .region = region});
}

Item Heap::container(Item::Kind kind, Items contents) {
  spend(contents.size());
  return {.kind = kind, .cell = &allocate(Item::tuple(std::move(contents)))};
}

void Heap::addOrigin(Cell &standIn, Cell &origin) {
  standIn.origins.push_back(&origin);
  origin.standIns.push_back(&standIn);
}

const Item &Heap::load(const Cell &cell) const {
  if (cell.contents.is(Item::Kind::Unknown))
    builder.fail(cell.contents.text);
  return cell.contents;
}

Item &Heap::change(Cell &cell) {
  if (cell.origins.empty() && cell.standIns.empty())
    return edit(cell);
  llvm::SetVector<Cell *> aliases;
  aliases.insert(&cell);
  auto include = [&](ArrayRef<Cell *> others) {
    for (Cell *other : others)
      if (cell.isStorage || !other->isStorage)
        aliases.insert(other);
  };
  // The change that made an origin unknown has reached all that lies behind it.
  for (size_t index = 0; index < aliases.size(); ++index)
    if (!aliases[index]->contents.is(Item::Kind::Unknown))
      include(aliases[index]->origins);
  for (size_t index = 0; index < aliases.size(); ++index)
    include(aliases[index]->standIns);
  spend(aliases.size() / 4);
  Item unknown = Item::unknown(gradus::format(
      "the data decide whether the change in place on line {0} reaches a value that is used here; clone one of the two",
      builder.cursor.location.line));
  for (Cell *other : llvm::drop_begin(aliases))
    if (isOpen(other->region) && !other->contents.is(Item::Kind::Unknown))
      edit(*other) = unknown;
  return edit(cell);
}

Item &Heap::edit(Cell &cell) {
  if (cell.region != current())
    journals.back().former.try_emplace(&cell, cell.contents);
  return cell.contents;
}

void Heap::enter() {
  journals.push_back({static_cast<Region>(open.size())});
  open.push_back(true);
}

std::vector<Cell *> Heap::changed() const {
  auto keys = llvm::make_first_range(journals.back().former);
  return {keys.begin(), keys.end()};
}

void Heap::leave() {
  for (auto &[cell, contents] : journals.back().former)
    cell->contents = std::move(contents);
  open[current()] = false;
  journals.pop_back();
}

void Heap::spend(int64_t steps) {
  if (steps > budget - stepsTaken)
    throw Exhausted{builder.cursor.location};
  stepsTaken += steps;
}

} // namespace gradus::partial
