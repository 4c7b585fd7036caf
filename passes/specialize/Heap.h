#pragma once

#include "passes/specialize/Item.h"

#include "llvm/ADT/MapVector.h"

#include <deque>

namespace gradus::partial {

/// A block of the new graph that may or may not run: a branch, a loop's body or a task. 0 is the graph's body.
using Region = unsigned;

/// Something that the user's program can change: a tensor's storage, a list, a dict, an object or an attribute.
struct Cell {
  Item contents;
  Region region = 0;
  bool isStorage = false;
  /// A result of a branch or a loop is a new cell. These are the cells that it is when the graph runs, on some path.
  SmallVector<Cell *, 0> origins;
  SmallVector<Cell *, 0> standIns;
};

/// Thrown when the evaluation has used up its budget.
struct Exhausted {
  Location location;
};

/// The cells, with a journal that takes back what a region did to those from outside it.
class Heap {
public:
  Heap(Builder &builder, int64_t budget) : builder(builder), budget(budget) {}

  Cell &allocate(Item contents) { return allocate(std::move(contents), current()); }
  Cell &allocate(Item contents, Region region);
  Item container(Item::Kind kind, Items contents);
  Item list(Items items) { return container(Item::Kind::List, std::move(items)); }
  void addOrigin(Cell &standIn, Cell &origin);

  /// Fails if the contents are unknown.
  const Item &load(const Cell &cell) const;
  /// For a change that the user's program makes. The other cells that this one may be become unknown.
  Item &change(Cell &cell);
  /// For giving a cell the contents that it has after, or inside, a region.
  Item &edit(Cell &cell);

  Region current() const { return journals.empty() ? 0 : journals.back().region; }
  bool isOpen(Region region) const { return open[region]; }
  void enter();
  /// The cells from outside the current region that it has changed.
  std::vector<Cell *> changed() const;
  /// Gives those cells their former contents.
  void leave();

  /// Counts work, so that a program that does not end is refused.
  void spend(int64_t steps);
  int64_t spent() const { return stepsTaken; }

private:
  struct Journal {
    Region region;
    llvm::MapVector<Cell *, Item> former;
  };

  Builder &builder;
  std::deque<Cell> cells;
  std::vector<Journal> journals;
  std::vector<bool> open = {true};
  int64_t budget;
  int64_t stepsTaken = 0;
};

} // namespace gradus::partial
